//! Pushes pprof profiles through Pyroscope's `push.v1.PusherService`, within its default limits.

use super::{
    Credentials, Delivery, Endpoint, Engine, ExportedLabels, Failure, PyroscopeKeys, parse_url,
};
use crate::history::{Cursor, History};
use prost::Message;
use renderprof_core::{
    format::pprof,
    profile::{Chunk, Process, Profile, Sample, Thread, UnixNs},
};
use siphasher::sip128::SipHasher13;
use std::{collections::BTreeMap, io, ops::ControlFlow, thread, time::Duration};

const INTERVAL: Duration = Duration::from_secs(15);
/// A profile has one time, so catching up must not make it much longer.
const LONGEST_BATCH: Duration = Duration::from_secs(20);
const MAX_SAMPLES: usize = 16_000;
/// Pyroscope would drop the leaf of a deeper stack.
const MAX_DEPTH: usize = 1000;
/// Unpacked. A tenant's bursts of 2 MB are a tighter limit than a profile's 4 MiB.
const MAX_PROFILE_BYTES: u32 = 1_800_000;
/// Packed. Unpacked, that is about half of a tenant's 4 MB.
const BYTES_PER_SECOND: f64 = 400_000.0;
const MAX_AGE: Duration = Duration::from_mins(59);
const TIMEOUT: Duration = Duration::from_secs(30);
/// It comes with the status of a passing limit, but would hold up every other series.
const TOO_MANY_SERIES: &str = "series limit exceeded";

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes, tag = "1")]
    raw_profile: Vec<u8>,
    #[prost(string, tag = "2")]
    id: String,
}

pub(super) struct Push {
    endpoint: Endpoint,
    service_name: String,
    labels: ExportedLabels,
    batch: Vec<Chunk>,
}

impl Push {
    pub fn new(keys: PyroscopeKeys, labels: ExportedLabels) -> io::Result<Self> {
        let PyroscopeKeys { url, user, password_file, token_file, tenant, service_name } = keys;
        let mut url = parse_url(&url.unwrap_or_default())?;
        url.set_path(&format!("{}/push.v1.PusherService/Push", url.path().trim_end_matches('/')));
        let mut endpoint = Endpoint::new(url, &Credentials { user, password_file, token_file })?;
        tenant.iter().try_for_each(|tenant| endpoint.add_header("x-scope-orgid", tenant))?;
        let service_name = service_name.unwrap_or_else(|| "chrome".to_owned());
        if !(1..=256).contains(&service_name.len()) {
            return Err(io::Error::other("service_name has from 1 to 256 bytes"));
        }
        let labels = labels.with(Process::HOST_LABEL).with("browser_version");
        Ok(Self { endpoint, service_name, labels, batch: Vec::new() })
    }
}

/// Pyroscope would make series of a sample's own labels, so there are none.
fn encode(samples: &[(&Chunk, Sample<'_>)]) -> Option<Vec<u8>> {
    let (mut profile, mut bytes) = (Profile::default(), Vec::new());
    for run in samples.chunk_by(|(one, _), (other, _)| std::ptr::eq(*one, *other)) {
        let (chunk, _) = run.first()?;
        profile.add_as(chunk, run.iter().map(|(_, sample)| *sample), |_| Thread::default()).ok()?;
    }
    pprof::write(&profile, &mut bytes).ok()?;
    // gzip ends with the unpacked size.
    let fits = u32::from_le_bytes(*bytes.last_chunk()?) <= MAX_PROFILE_BYTES;
    fits.then_some(bytes)
}

/// Halves the samples until each part is within the limits. One that never is gets an empty body.
fn split(labels: &[Label], samples: &[(&Chunk, Sample<'_>)], deliveries: &mut Vec<Delivery>) {
    let profile = (samples.len() <= MAX_SAMPLES).then(|| encode(samples)).flatten();
    if profile.is_none() && samples.len() > 1 {
        return samples
            .chunks(samples.len().div_ceil(2))
            .for_each(|half| split(labels, half, deliveries));
    }
    let request = profile.map(|raw_profile| {
        // A UUID without its hyphens.
        let id = format!("{:032x}", SipHasher13::new().hash(&raw_profile).as_u128());
        let samples = vec![RawSample { raw_profile, id }];
        PushRequest { series: vec![Series { labels: labels.to_vec(), samples }] }
    });
    deliveries.push(Delivery {
        body: request.unwrap_or_default().encode_to_vec(),
        samples: samples.len() as u64,
        time: samples.first().map(|(_, sample)| sample.time).unwrap_or_default(),
        ..Delivery::default()
    });
}

impl Engine for Push {
    fn name(&self) -> &'static str {
        "pyroscope"
    }

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn interval(&self) -> Duration {
        INTERVAL
    }

    fn add(&mut self, _: Cursor, mut chunk: Chunk, history: &History) -> ControlFlow<()> {
        let end = chunk.span.end;
        // Without the ledger, they keep the labels that they were stored with.
        let _ = history.relabel(chunk.threads_mut().iter_mut(), end);
        self.batch.push(chunk.with_depth_at_most(MAX_DEPTH));
        let samples: usize = self.batch.iter().map(|chunk| chunk.samples().len()).sum();
        let is_full =
            samples >= 4 * MAX_SAMPLES || end.since(self.batch[0].span.start) >= LONGEST_BATCH;
        if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn seal(&mut self, _: &History) -> (Vec<Delivery>, Option<Cursor>) {
        let batch = std::mem::take(&mut self.batch);
        let mut series = BTreeMap::<Vec<String>, Vec<_>>::new();
        for chunk in &batch {
            let mut threads = vec![Vec::new(); chunk.threads().len()];
            chunk
                .samples()
                .for_each(|sample| threads[sample.thread_id.0 as usize].push((chunk, sample)));
            for (thread, samples) in chunk.threads().iter().zip(threads) {
                series.entry(self.labels.values(thread)).or_default().extend(samples);
            }
        }
        let mut deliveries = Vec::new();
        for (values, samples) in series.iter().filter(|(_, samples)| !samples.is_empty()) {
            let fixed = [("__name__", "process_cpu"), ("service_name", &self.service_name)];
            let pairs =
                fixed.into_iter().chain(self.labels.keys().zip(values.iter().map(String::as_str)));
            let labels = pairs.filter(|(_, value)| !value.is_empty());
            let labels =
                labels.map(|(name, value)| Label { name: name.into(), value: value.into() });
            split(&Vec::from_iter(labels), samples, &mut deliveries);
        }
        (deliveries, None)
    }

    fn prepare(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn deliver(
        &mut self,
        Delivery { body, time, .. }: &Delivery,
        now: UnixNs,
    ) -> Result<(), Failure> {
        if now.since(*time) > MAX_AGE {
            return Err(Failure::Refused(
                "Pyroscope takes nothing that is over an hour old".into(),
            ));
        } else if body.is_empty() {
            return Err(Failure::Refused(
                "a stack's names are more than a profile may hold".into(),
            ));
        }
        match self.endpoint.post(&[], &[("content-type", "application/proto")], body, TIMEOUT) {
            Err(Failure::Passing(cause)) if cause.contains(TOO_MANY_SERIES) => {
                Err(Failure::Refused(cause))
            }
            sent => sent.map(|_| {
                thread::sleep(Duration::from_secs_f64(body.len() as f64 / BYTES_PER_SECOND))
            }),
        }
    }
}
