//! The calls of `renderprof.v1.ProfilerService`.

use super::{
    hub::{Hub, MAX_STREAMS},
    wire,
};
use crate::clock;
use renderprof_core::{
    analysis::{Selection, handlers::HandlerSeries},
    profile::{Chunk, UnixNs},
    store::{self, Reader},
};
use renderprof_proto::{self as proto, profiler_service_server::ProfilerService};
use std::{ops::ControlFlow, pin::Pin, sync::Arc, time::Duration};
use tokio::sync::mpsc;
use tokio_stream::{Stream, StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Response, Status};

const MAX_SELECTOR_ENTRIES: usize = 1024;

type Messages<Message> = Pin<Box<dyn Stream<Item = Result<Message, Status>> + Send>>;
type Reply<Message> = Result<Response<Message>, Status>;
type Sender<Message> = mpsc::Sender<Result<Message, Status>>;

pub struct Calls(pub Arc<Hub>);

impl Calls {
    fn open_stream<Message: Send + 'static>(
        &self,
    ) -> Result<(Sender<Message>, Messages<Message>), Status> {
        let slot = Arc::clone(&self.0.stream_slots).try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!("{MAX_STREAMS} streams are open already"))
        })?;
        let (sender, receiver) = mpsc::channel(1);
        let messages = ReceiverStream::new(receiver).map(move |message| {
            let _held_until_the_stream_is_dropped = &slot;
            message
        });
        Ok((sender, Box::pin(messages)))
    }

    /// Streams what `encode` makes of each chunk. It takes the count of missed samples when it
    /// has a message to put that in.
    fn watch<Message: Send + 'static>(
        &self,
        encode: impl Fn(&Chunk, &mut u64) -> Vec<Message> + Send + 'static,
    ) -> Reply<Messages<Message>> {
        let (sender, messages) = self.open_stream()?;
        let mut subscription =
            self.0.subscribe().ok_or_else(|| Status::unavailable("the daemon is stopping"))?;
        tokio::spawn(async move {
            let mut missed = 0;
            loop {
                let (chunk, newly_missed) = tokio::select! {
                    next = subscription.next() => next?,
                    () = sender.closed() => return None::<()>,
                };
                missed += newly_missed;
                for message in encode(&chunk, &mut missed) {
                    sender.send(Ok(message)).await.ok()?;
                }
            }
        });
        Ok(Response::new(messages))
    }
}

fn selection(selector: Option<proto::Selector>) -> Result<Selection, Status> {
    let proto::Selector { pids, labels, pages } = selector.unwrap_or_default();
    if pids.len().max(labels.len()).max(pages.len()) > MAX_SELECTOR_ENTRIES {
        let message = format!(
            "a selector holds at most {MAX_SELECTOR_ENTRIES} pids, and as many labels and pages"
        );
        return Err(Status::invalid_argument(message));
    }
    Ok(Selection { pids, pages, labels: labels.into_iter().collect(), ..Selection::default() })
}

fn send_past(
    files: &[Arc<[u8]>],
    selection: &Selection,
    sender: &Sender<proto::GetProfileResponse>,
) -> Result<(), store::Error> {
    for file in files.iter().take_while(|_| !sender.is_closed()) {
        Reader::from_bytes(file)?.read(selection, &mut |chunk| {
            for part in wire::encode_chunk(&chunk, selection, chunk.lost) {
                if sender
                    .blocking_send(Ok(proto::GetProfileResponse { chunk: Some(part) }))
                    .is_err()
                {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(())
}

#[tonic::async_trait]
impl ProfilerService for Calls {
    type WatchHandlerCountsStream = Messages<proto::WatchHandlerCountsResponse>;
    type WatchProfileStream = Messages<proto::WatchProfileResponse>;
    type GetProfileStream = Messages<proto::GetProfileResponse>;

    async fn watch_handler_counts(
        &self,
        request: Request<proto::WatchHandlerCountsRequest>,
    ) -> Reply<Self::WatchHandlerCountsStream> {
        let selection = selection(request.into_inner().selector)?;
        self.watch(move |chunk, missed| {
            let mut series = HandlerSeries::new(Duration::from_secs(1));
            series.add(chunk, &selection);
            let intervals = series.take_until(UnixNs(i64::MAX));
            intervals
                .iter()
                .map(|interval| wire::encode_counts(interval, std::mem::take(missed)))
                .collect()
        })
    }

    async fn watch_profile(
        &self,
        request: Request<proto::WatchProfileRequest>,
    ) -> Reply<Self::WatchProfileStream> {
        let selection = selection(request.into_inner().selector)?;
        self.watch(move |chunk, missed| {
            let parts = wire::encode_chunk(chunk, &selection, std::mem::take(missed));
            parts
                .into_iter()
                .map(|part| proto::WatchProfileResponse { chunk: Some(part) })
                .collect()
        })
    }

    async fn get_profile(
        &self,
        request: Request<proto::GetProfileRequest>,
    ) -> Reply<Self::GetProfileStream> {
        let request = request.into_inner();
        let (since, until) = (request.start_time.map(wire::time), request.end_time.map(wire::time));
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(Status::invalid_argument("start_time is after end_time"));
        }
        let selection = Selection { since, until, ..selection(request.selector)? };
        let (sender, messages) = self.open_stream()?;
        let internal = |error: store::Error| Status::internal(error.to_string());
        let files = self.0.state().recent.files().map_err(internal)?;
        tokio::task::spawn_blocking(move || {
            if let Err(error) = send_past(&files, &selection, &sender) {
                // It fails only if the client is gone.
                let _ = sender.blocking_send(Err(internal(error)));
            }
        });
        Ok(Response::new(messages))
    }

    async fn list_processes(
        &self,
        request: Request<proto::ListProcessesRequest>,
    ) -> Reply<proto::ListProcessesResponse> {
        let selection = selection(request.into_inner().selector)?;
        let state = self.0.state();
        let selected =
            state.report.processes.iter().filter(|report| selection.includes(&report.process));
        let processes = selected.map(|report| proto::ProcessStatus {
            process: Some(wire::encode_process(&report.process)),
            samples: report.samples,
            unnamed_samples: report.unnamed_samples,
            name_sources: report.name_sources.clone(),
            diagnoses: report.diagnoses.clone(),
            layers: report.layers.iter().map(|layer| (*layer).to_owned()).collect(),
        });
        Ok(Response::new(proto::ListProcessesResponse { processes: processes.collect() }))
    }

    async fn get_status(
        &self,
        _: Request<proto::GetStatusRequest>,
    ) -> Reply<proto::GetStatusResponse> {
        let memory = procfs::process::Process::myself().and_then(|process| process.statm());
        let state = self.0.state();
        Ok(Response::new(proto::GetStatusResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            start_time: Some(wire::timestamp(self.0.started)),
            frequency_hz: self.0.frequency,
            samples: Some(state.report.samples.clone()),
            diagnoses: state.report.diagnoses.clone(),
            held_since: state.recent.start().map(wire::timestamp),
            cpu_time: clock::own_cpu_time().try_into().ok(),
            resident_bytes: memory.map_or(0, |memory| memory.resident * procfs::page_size()),
            damaged_records: state.report.damaged_records,
            lost_process_events: state.report.lost_process_events,
        }))
    }
}
