//! The calls of `renderprof.v1.ProfilerService`: their requests are checked here.

use super::{
    connection::Peer,
    history_query::HistoryQuery,
    hub::{self, Hub},
    labelling, profiles,
    query_budget::Lane,
    streams::{Messages, Outlet, Streams, blocking},
};
use crate::{capture, history::History};
use renderprof_core::{
    analysis::{
        Selection,
        series::{HandlerSeries, Shares},
        stalls,
        top::Grouping,
    },
    profile::UnixNs,
};
use renderprof_proto::wire;
use renderprof_proto::{self as proto, Timestamp, profiler_service_server::ProfilerService};
use std::{
    ops::{ControlFlow, RangeInclusive},
    sync::Arc,
    time::Duration,
};
use tonic::{Request, Response, Status};

const MAX_SELECTOR_ENTRIES: usize = 1024;
const SECOND: Duration = Duration::from_secs(1);
/// Well beyond the wait of a frame for its name.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

type Reply<Message> = Result<Response<Message>, Status>;

pub struct Calls {
    pub hub: Arc<Hub>,
    pub streams: Streams,
}

/// Takes no notice of the marker.
fn selection(selector: Option<proto::Selector>) -> Result<Selection, Status> {
    let proto::Selector { pids, labels, pages, tid, marker: _ } = selector.unwrap_or_default();
    if pids.len().max(labels.len()).max(pages.len()) > MAX_SELECTOR_ENTRIES {
        let message = format!(
            "a selector holds at most {MAX_SELECTOR_ENTRIES} pids, and as many labels and pages"
        );
        return Err(Status::invalid_argument(message));
    }
    Ok(Selection { pids, tid, pages, labels: labels.into_iter().collect(), ..Selection::default() })
}

fn duration(
    field: &str,
    value: Option<proto::Duration>,
    allowed: RangeInclusive<Duration>,
) -> Result<Option<Duration>, Status> {
    let check = |value| {
        Duration::try_from(value).ok().filter(|value| allowed.contains(value)).ok_or_else(|| {
            Status::invalid_argument(match *allowed.end() {
                Duration::MAX => format!("{field} is at least {:?}", allowed.start()),
                most => format!("{field} is from {:?} to {most:?}", allowed.start()),
            })
        })
    };
    value.map(check).transpose()
}

fn peer<Message>(request: &Request<Message>) -> Option<Peer> {
    Peer::of(request.extensions()).cloned()
}

impl Calls {
    /// Samples have whole microseconds.
    fn now(&self) -> UnixNs {
        self.hub.clock.wall_time().floor(Duration::from_micros(1))
    }

    async fn in_history<Value: Send + 'static>(
        &self,
        work: impl FnOnce(&History) -> Result<Value, Status> + Send + 'static,
    ) -> Result<Value, Status> {
        let history = Arc::clone(&self.hub.history);
        blocking(move || work(&history)).await
    }

    async fn answer<Message: Send + 'static>(
        &self,
        caller: (Option<Peer>, Lane),
        selector: Option<proto::Selector>,
        range: [Option<Timestamp>; 2],
        query: impl FnOnce(&HistoryQuery, &mut Outlet<Message>) -> ControlFlow<()> + Send + 'static,
    ) -> Reply<Messages<Message>> {
        let [mut since, mut until] = range.map(|time| time.map(wire::time));
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(Status::invalid_argument("start_time is after end_time"));
        }
        let mut records_samples = false;
        if let Some(title) = selector.as_ref().and_then(|selector| selector.marker.clone()) {
            let profile = self.in_history(move |history| profiles::marker(history, &title)).await?;
            since = since.max(Some(profile.start));
            until = until.into_iter().chain(profile.end).min();
            records_samples = profile.record_samples;
        }
        let selection = Selection { since, until, ..selection(selector)? };
        let (history, asked) = (Arc::clone(&self.hub.history), self.hub.clock.wall_time());
        self.hub.catch_up().await;
        // A range with an end is answered whole, and one without has at least its start.
        if let Some(time) = until.or(since.map(|since| since.plus(SECOND))) {
            self.hub.catch_up_to(time).await;
        }
        let history_query = HistoryQuery {
            stored_until: history.end(),
            history,
            selection,
            records_samples,
            asked,
            daemon_started: self.hub.started,
        };
        self.streams
            .answer(caller, move |outlet| _ = query(&history_query, outlet))
            .map(Response::new)
    }
}

#[tonic::async_trait]
impl ProfilerService for Calls {
    type WatchHandlerCountsStream = Messages<proto::WatchHandlerCountsResponse>;
    type WatchProfileStream = Messages<proto::WatchProfileResponse>;
    type GetProfileStream = Messages<proto::GetProfileResponse>;
    type GetHandlerCountsStream = Messages<proto::GetHandlerCountsResponse>;
    type GetTopStream = Messages<proto::GetTopResponse>;
    type GetCallTreeStream = Messages<proto::GetCallTreeResponse>;
    type GetStallsStream = Messages<proto::GetStallsResponse>;
    type GetProcessesStream = Messages<proto::GetProcessesResponse>;

    async fn watch_handler_counts(
        &self,
        request: Request<proto::WatchHandlerCountsRequest>,
    ) -> Reply<Self::WatchHandlerCountsStream> {
        let (peer, selection) = (peer(&request), selection(request.into_inner().selector)?);
        let messages = self.streams.watch((peer, self.hub.subscribe()?), move |chunk, missed| {
            let mut series = HandlerSeries::new(SECOND);
            series.add(&chunk, &selection);
            let intervals = series.take_until(UnixNs(i64::MAX));
            let encode = |interval| wire::encode_counts(interval, std::mem::take(missed));
            Vec::from_iter(intervals.iter().map(encode)).into_iter()
        });
        messages.map(Response::new)
    }

    async fn watch_profile(
        &self,
        request: Request<proto::WatchProfileRequest>,
    ) -> Reply<Self::WatchProfileStream> {
        let (peer, request) = (peer(&request), request.into_inner());
        let selection = selection(request.selector)?;
        let messages = self.streams.watch((peer, self.hub.subscribe()?), move |chunk, missed| {
            let vitals = request.with_vitals.then(|| wire::encode_vitals(&chunk, &selection));
            let parts = wire::encode_chunk(chunk, &selection, std::mem::take(missed))
                .chain(vitals.unwrap_or_default());
            parts.map(|part| proto::WatchProfileResponse { chunk: Some(part) })
        });
        messages.map(Response::new)
    }

    async fn get_profile(
        &self,
        request: Request<proto::GetProfileRequest>,
    ) -> Reply<Self::GetProfileStream> {
        let caller = (peer(&request), Lane::Stacks);
        let proto::GetProfileRequest { selector, start_time, end_time, with_coverage, with_vitals } =
            request.into_inner();
        let query = move |history: &HistoryQuery, outlet: &mut _| {
            history.profile((with_coverage, with_vitals), outlet)
        };
        self.answer(caller, selector, [start_time, end_time], query).await
    }

    async fn get_handler_counts(
        &self,
        request: Request<proto::GetHandlerCountsRequest>,
    ) -> Reply<Self::GetHandlerCountsStream> {
        let (caller, mut request) = ((peer(&request), Lane::Sums), request.into_inner());
        let step = duration("step", request.step, Duration::from_millis(1)..=Duration::MAX)?;
        if request.share_names.len() > Shares::MAX_NAMES {
            let most = Shares::MAX_NAMES;
            return Err(Status::invalid_argument(format!("share_names: give at most {most}")));
        }
        let (selector, range) = (request.selector.take(), [request.start_time, request.end_time]);
        let query = move |history: &HistoryQuery, outlet: &mut _| {
            history.handler_counts(step.unwrap_or(SECOND), &request, outlet)
        };
        self.answer(caller, selector, range, query).await
    }

    async fn get_top(&self, request: Request<proto::GetTopRequest>) -> Reply<Self::GetTopStream> {
        let peer = peer(&request);
        let proto::GetTopRequest { selector, start_time, end_time, by, limit, with_all_rows } =
            request.into_inner();
        let grouping = if by.is_empty() { Ok(Grouping::Function) } else { by.parse() };
        let grouping = grouping.map_err(|fix| Status::invalid_argument(format!("by: {fix}")))?;
        let caller = (peer, if grouping.needs_stacks() { Lane::Stacks } else { Lane::Sums });
        let query = move |history: &HistoryQuery, outlet: &mut _| {
            history.top(grouping, (limit, with_all_rows), outlet)
        };
        self.answer(caller, selector, [start_time, end_time], query).await
    }

    async fn get_call_tree(
        &self,
        request: Request<proto::GetCallTreeRequest>,
    ) -> Reply<Self::GetCallTreeStream> {
        let caller = (peer(&request), Lane::Stacks);
        let proto::GetCallTreeRequest { selector, start_time, end_time, record_samples } =
            request.into_inner();
        let query =
            move |history: &HistoryQuery, outlet: &mut _| history.call_tree(record_samples, outlet);
        self.answer(caller, selector, [start_time, end_time], query).await
    }

    async fn get_stalls(
        &self,
        request: Request<proto::GetStallsRequest>,
    ) -> Reply<Self::GetStallsStream> {
        let caller = (peer(&request), Lane::Sums);
        let proto::GetStallsRequest { selector, start_time, end_time, longer_than, limit } =
            request.into_inner();
        let length = duration("longer_than", longer_than, stalls::USUAL_LENGTH..=Duration::MAX)?;
        let query = move |history: &HistoryQuery, outlet: &mut _| {
            history.stalls(length.unwrap_or(stalls::USUAL_LENGTH), limit, outlet)
        };
        self.answer(caller, selector, [start_time, end_time], query).await
    }

    async fn get_processes(
        &self,
        request: Request<proto::GetProcessesRequest>,
    ) -> Reply<Self::GetProcessesStream> {
        let (caller, hub) = ((peer(&request), Lane::Sums), Arc::clone(&self.hub));
        let proto::GetProcessesRequest { selector, start_time, end_time } = request.into_inner();
        let query =
            move |history: &HistoryQuery, outlet: &mut _| history.processes(&hub.running(), outlet);
        self.answer(caller, selector, [start_time, end_time], query).await
    }

    async fn start_profile(
        &self,
        request: Request<proto::StartProfileRequest>,
    ) -> Reply<proto::StartProfileResponse> {
        let (request, start) = (request.into_inner(), self.now());
        let started = self.in_history(move |history| profiles::start(history, request, start));
        started.await.map(Response::new)
    }

    async fn stop_profile(
        &self,
        request: Request<proto::StopProfileRequest>,
    ) -> Reply<proto::StopProfileResponse> {
        let (title, end, stopped) = (request.into_inner().title, self.now(), self.hub.clock.now());
        let profile = self.in_history(move |history| profiles::stop(history, &title, end)).await?;
        self.hub.controls.nudge();
        if !self.hub.wait_until_stored(stopped, DRAIN_TIMEOUT).await {
            return Err(Status::deadline_exceeded(
                "the profile has stopped, but its last samples are not stored yet",
            ));
        }
        Ok(Response::new(proto::StopProfileResponse { profile: Some(profile) }))
    }

    async fn list_profiles(
        &self,
        request: Request<proto::ListProfilesRequest>,
    ) -> Reply<proto::ListProfilesResponse> {
        let title = request.into_inner().title;
        let profiles =
            self.in_history(move |history| profiles::list(history, title.as_deref())).await?;
        Ok(Response::new(proto::ListProfilesResponse { profiles }))
    }

    async fn delete_profile(
        &self,
        request: Request<proto::DeleteProfileRequest>,
    ) -> Reply<proto::DeleteProfileResponse> {
        let title = request.into_inner().title;
        let deleted =
            self.in_history(move |history| profiles::delete(history, Some(&title))).await?;
        Ok(Response::new(proto::DeleteProfileResponse { deleted }))
    }

    async fn delete_all_profiles(
        &self,
        _: Request<proto::DeleteAllProfilesRequest>,
    ) -> Reply<proto::DeleteAllProfilesResponse> {
        let deleted = self.in_history(|history| profiles::delete(history, None)).await?;
        Ok(Response::new(proto::DeleteAllProfilesResponse { deleted }))
    }

    async fn set_sampling_interval(
        &self,
        request: Request<proto::SetSamplingIntervalRequest>,
    ) -> Reply<proto::SetSamplingIntervalResponse> {
        let allowed = capture::period_of(capture::max_frequency())..=SECOND;
        let interval = Some(request.into_inner().interval.unwrap_or_default());
        let interval = duration("the interval", interval, allowed)?.unwrap_or(SECOND);
        let (previous, done) = self.hub.set_interval(interval);
        done.await.map_err(|_| hub::stopping())?;
        let previous_interval = previous.try_into().ok();
        Ok(Response::new(proto::SetSamplingIntervalResponse { previous_interval }))
    }

    async fn set_labels(
        &self,
        request: Request<proto::SetLabelsRequest>,
    ) -> Reply<proto::SetLabelsResponse> {
        let caller = Peer::of(request.extensions()).and_then(|peer| peer.local);
        labelling::set_labels(&self.hub, request.into_inner(), caller).await.map(Response::new)
    }

    async fn list_processes(
        &self,
        request: Request<proto::ListProcessesRequest>,
    ) -> Reply<proto::ListProcessesResponse> {
        self.hub.catch_up().await;
        let processes = self.hub.processes(&selection(request.into_inner().selector)?);
        Ok(Response::new(proto::ListProcessesResponse { processes }))
    }

    async fn get_status(
        &self,
        _: Request<proto::GetStatusRequest>,
    ) -> Reply<proto::GetStatusResponse> {
        self.hub.catch_up().await;
        let hub = Arc::clone(&self.hub);
        blocking(move || Ok(Response::new(hub.status()))).await
    }
}
