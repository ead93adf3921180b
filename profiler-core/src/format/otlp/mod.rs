//! OpenTelemetry's profiles, as of OTLP 1.10.0. A process is a resource with one profile, and each
//! sample keeps its time.

mod attributes;
mod dictionary;

use super::Error;
use crate::{
    profile::{Category, Chunk, Profile, Sample, Task, Thread},
    text::counted,
};
use dictionary::Dictionary;
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use opentelemetry_proto::tonic::{
    collector::profiles::v1development::ExportProfilesServiceRequest,
    common::v1::InstrumentationScope,
    profiles::v1development::{self as otlp, ResourceProfiles, ScopeProfiles, ValueType},
    resource::v1::Resource,
};
use prost::Message;
use siphasher::sip128::SipHasher13;
use std::{io::Write, sync::Arc};

/// At most, on the wire: a time with its value, a sample without those, and a resource without its attributes.
const OBSERVATION_BYTES: usize = 18;
const SAMPLE_BYTES: usize = 20;
const RESOURCE_BYTES: usize = 128;
/// No reader takes a larger message.
const MAX_FILE_BYTES: usize = i32::MAX as usize;

/// A thread's index, a category and a task.
type Circumstances = (usize, Category, Option<Arc<Task>>);

/// The samples of one process.
#[derive(Default)]
struct ProcessSamples {
    /// By their stack and their attributes.
    samples: IndexMap<(i32, usize), otlp::Sample, RandomState>,
    count: u64,
    period_ns: u64,
}

/// One `ExportProfilesServiceRequest`, while it is filled.
#[derive(Default)]
pub struct Request {
    /// What its samples lack, in sentences.
    pub notes: Vec<String>,
    pub lost: u64,
    /// The source has no CPU times, so the values are counts.
    counts_samples: bool,
    dictionary: Dictionary,
    /// By their resources' attributes.
    processes: IndexMap<attributes::List, ProcessSamples, RandomState>,
    /// Each with the index of its process.
    threads: IndexMap<Thread, usize, RandomState>,
    attributes: IndexMap<Circumstances, Vec<i32>, RandomState>,
    bytes: usize,
}

pub struct Encoded {
    pub bytes: Vec<u8>,
    /// How many samples each of its profiles has.
    pub samples: Vec<u64>,
}

impl Request {
    /// Takes the chunk's samples until it is about `max_bytes` long, and says whether it is.
    pub fn fill<'a>(
        &mut self,
        chunk: &'a Chunk,
        samples: &mut impl Iterator<Item = Sample<'a>>,
        max_bytes: usize,
    ) -> bool {
        let (mut frames, mut threads) = (vec![None; chunk.frames().len()], HashMap::default());
        for sample in samples {
            let thread =
                *threads.entry(sample.thread_id).or_insert_with(|| self.thread(sample.thread));
            let stack = self.dictionary.stack(chunk, sample.stack, &mut frames);
            self.add(&sample, thread, chunk.category(&sample), stack);
            if self.bytes + self.dictionary.bytes >= max_bytes {
                return true;
            }
        }
        false
    }

    fn thread(&mut self, thread: &Thread) -> usize {
        self.threads.get_index_of(thread).unwrap_or_else(|| {
            let process = self.processes.entry(attributes::of_process(&thread.process));
            if let indexmap::map::Entry::Vacant(new) = &process {
                self.bytes += RESOURCE_BYTES + attributes::bytes(new.key());
            }
            let index = process.index();
            process.or_default();
            self.threads.insert_full(thread.clone(), index).0
        })
    }

    fn add(&mut self, sample: &Sample<'_>, thread: usize, category: Category, stack: i32) {
        let slot = self.attributes.entry((thread, category, sample.task.clone()));
        let attributes = slot.index();
        let attribute_indices = slot.or_insert_with(|| {
            let all = attributes::of_sample(sample, category).into_iter();
            all.map(|(key, value)| self.dictionary.attribute(&key, value)).collect()
        });
        let process = &mut self.processes[self.threads[thread]];
        let merged = process.samples.entry((stack, attributes)).or_insert_with(|| {
            self.bytes += SAMPLE_BYTES + 3 * attribute_indices.len();
            otlp::Sample {
                stack_index: stack,
                attribute_indices: attribute_indices.clone(),
                ..Default::default()
            }
        });
        let each = if self.counts_samples { 1 } else { sample.duration_ns };
        merged.values.push(each.saturating_mul(sample.count).try_into().unwrap_or(i64::MAX));
        merged.timestamps_unix_nano.push(sample.time.0.try_into().unwrap_or(0));
        (process.count, process.period_ns) = (process.count + sample.count, sample.duration_ns);
        self.bytes += OBSERVATION_BYTES;
    }

    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn encode(mut self) -> Encoded {
        let (kind, unit) =
            if self.counts_samples { ("samples", "count") } else { ("cpu", "nanoseconds") };
        let [type_strindex, unit_strindex] = [kind, unit].map(|text| self.dictionary.string(text));
        let sample_type = Some(ValueType { type_strindex, unit_strindex });
        let losses = (self.lost > 0).then(|| format!("lost: {}", counted(self.lost, "sample")));
        let notes = Vec::from_iter(losses.into_iter().chain(self.notes));
        let comment = (!notes.is_empty()).then(|| {
            self.dictionary.attribute("pprof.profile.comment", attributes::Value::Texts(notes))
        });
        let scope = InstrumentationScope {
            name: "renderprof".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };

        // Tools show the first profile first.
        self.processes.sort_by(|_, one, _, other| other.count.cmp(&one.count));
        let samples = self.processes.values().map(|process| process.count).collect();
        let resources =
            self.processes.into_iter().enumerate().map(|(index, (attributes, process))| {
                let resource = Resource {
                    attributes: attributes::of_resource(attributes),
                    ..Default::default()
                };
                let profile = otlp::Profile {
                    sample_type,
                    period_type: sample_type.filter(|_| !self.counts_samples),
                    attribute_indices: Vec::from_iter(comment.filter(|_| index == 0)),
                    ..profile_of(process, &resource)
                };
                let scope = ScopeProfiles {
                    scope: Some(scope.clone()),
                    profiles: vec![profile],
                    ..Default::default()
                };
                ResourceProfiles {
                    resource: Some(resource),
                    scope_profiles: vec![scope],
                    ..Default::default()
                }
            });
        let request = ExportProfilesServiceRequest {
            resource_profiles: resources.collect(),
            dictionary: Some(self.dictionary.finish()),
        };
        Encoded { bytes: request.encode_to_vec(), samples }
    }
}

fn profile_of(process: ProcessSamples, resource: &Resource) -> otlp::Profile {
    let mut samples = Vec::from_iter(process.samples.into_values());
    let times = || samples.iter().flat_map(|sample| sample.timestamps_unix_nano.iter().copied());
    let (first, last) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
    // A format such as folded stacks has no times.
    if last == 0 {
        samples.iter_mut().for_each(|sample| sample.timestamps_unix_nano.clear());
    }
    // A sample stands for the time before it.
    let start = first.saturating_sub(process.period_ns);
    // A request that is sent again has the same ids, so a receiver can drop the repeats.
    let identity = [
        &resource.encode_to_vec()[..],
        &[first, last, process.count].map(u64::to_le_bytes).concat(),
    ]
    .concat();
    otlp::Profile {
        samples,
        time_unix_nano: start,
        duration_nano: if last == 0 { 0 } else { last + 1 - start },
        period: process.period_ns.try_into().unwrap_or(i64::MAX),
        // Without times, nothing would keep it unique.
        profile_id: if last == 0 {
            Vec::new()
        } else {
            SipHasher13::new().hash(&identity).as_bytes().into()
        },
        ..Default::default()
    }
}

pub fn write(profile: &Profile, output: &mut impl Write) -> Result<(), Error> {
    let counts_samples = profile.samples().iter().all(|sample| sample.duration_ns == 0);
    let (notes, lost, mut is_full) = (profile.notes.clone(), profile.lost, false);
    let mut request = Request { notes, lost, counts_samples, ..Request::default() };
    profile.chunks(profile.frames(), &mut |chunk| {
        is_full = is_full || request.fill(&chunk, &mut chunk.samples(), MAX_FILE_BYTES);
    });
    if is_full {
        return Err(
            std::io::Error::other("a protobuf message holds at most 2 GiB: select less").into()
        );
    }
    Ok(output.write_all(&request.encode().bytes)?)
}
