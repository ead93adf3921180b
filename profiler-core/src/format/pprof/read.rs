//! Reads a pprof profile of CPU or wall time.

use super::{
    Function, Label, Line, Location, PAGE, PID, PROCESS_NAME, Pprof, Sample, THREAD_NAME, TID,
    ValueType,
};
use crate::{
    format::{
        error::{Error, invalid},
        label,
    },
    profile::{
        Frame, FrameId, FrameKind, Position, Process, Profile, ProfileSample, Redactor, StackId,
        Thread, UnixNs,
    },
};
use foldhash::HashMap;
use prost::Message;
use std::{borrow::Cow, sync::Arc};

const SCRIPT_ENDINGS: [&str; 7] = [".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".html"];
const FIRST_TAGS: &[u8] = b"\x0a\x12\x1a\x22\x2a\x32\x38\x40\x48\x50\x5a\x60\x68\x6a\x70";
/// Each takes 72 bytes of memory, and may take 2 of the file.
const MAX_FIELDS: usize = 20_000_000;
const MAX_LABELS_AND_LINES: usize = 100_000_000;
const MAX_RECORD_BYTES: u64 = 1 << 20;
const SAMPLE_TAG: u32 = 2;
const LOCATION_TAG: u32 = 4;

/// It has no magic number, but begins with one of its tags, and is not text.
pub fn starts_like_it(head: &[u8]) -> bool {
    head.first().is_some_and(|first| FIRST_TAGS.contains(first))
        && head.iter().take(64).any(|byte| *byte < b'\t')
}

fn decode(mut bytes: &[u8]) -> Result<Pprof, Error> {
    use prost::encoding::{DecodeContext, decode_key, decode_varint};
    let (mut pprof, mut fields, mut parts) = (Pprof::default(), 0, 0);
    while fields < MAX_FIELDS && parts < MAX_LABELS_AND_LINES {
        if bytes.is_empty() {
            return Ok(pprof);
        }
        let (tag, wire_type) = decode_key(&mut bytes).map_err(Error::Pprof)?;
        let is_large = decode_varint(&mut { bytes }).is_ok_and(|length| length > MAX_RECORD_BYTES);
        if is_large && [SAMPLE_TAG, LOCATION_TAG].contains(&tag) {
            return Err(invalid("a sample or a location is over the limit of 1 MiB"));
        }
        pprof
            .merge_field(tag, wire_type, &mut bytes, DecodeContext::default())
            .map_err(Error::Pprof)?;
        fields += 1;
        parts += match tag {
            SAMPLE_TAG => pprof.samples.last().map_or(0, |sample| sample.labels.len()),
            LOCATION_TAG => pprof.locations.last().map_or(0, |location| location.lines.len()),
            _ => 0,
        };
    }
    Err(invalid(
        "it is over the limit of 20 million samples, locations and strings, or 100 million labels and lines",
    ))
}

/// Which of a sample's values say how many it is, and how long they took.
struct Values {
    count: Option<usize>,
    /// With the nanoseconds in its unit.
    time: Option<(usize, u64)>,
    period_ns: u64,
}

impl Values {
    /// The count, and the nanoseconds of each.
    fn of(&self, sample: &Sample) -> Option<(u64, u64)> {
        let value = |index: usize| u64::try_from(*sample.values.get(index)?).ok();
        let Some((index, unit_ns)) = self.time else {
            return Some((value(self.count?)?, self.period_ns));
        };
        let time = value(index)?.saturating_mul(unit_ns);
        let by_period = || {
            Some(time.saturating_add(self.period_ns / 2).checked_div(self.period_ns).unwrap_or(0))
        };
        let count = self.count.map_or_else(by_period, value)?.max(time.min(1));
        Some((count, time.checked_div(count).unwrap_or(0)))
    }
}

impl Pprof {
    fn text(&self, index: u64) -> Result<Cow<'_, str>, Error> {
        let bytes = self.strings.get(index as usize);
        let missing = || {
            invalid(format!(
                "it starts like pprof, but string {index} is missing: it may be cut short"
            ))
        };
        Ok(String::from_utf8_lossy(bytes.ok_or_else(missing)?))
    }

    fn values(&self) -> Result<Values, Error> {
        let name =
            |ValueType { kind, unit }: &ValueType| Ok((self.text(*kind)?, self.text(*unit)?));
        let types: Vec<_> = self.sample_types.iter().map(name).collect::<Result<_, Error>>()?;
        let unit_ns = |unit: &str| {
            let units = ["nanoseconds", "microseconds", "milliseconds", "seconds"];
            Some(1000_u64.pow(units.iter().position(|known| *known == unit)? as u32))
        };
        let time_of = |wanted: &str| {
            let index = types.iter().position(|(kind, _)| kind.starts_with(wanted))?;
            Some((index, unit_ns(&types[index].1)?))
        };
        let period_unit =
            self.period_type.as_ref().map(name).transpose()?.and_then(|(_, unit)| unit_ns(&unit));
        let values = Values {
            count: types.iter().position(|(kind, _)| kind.starts_with("sample")),
            time: time_of("cpu").or(time_of("task-clock")).or(time_of("wall")),
            period_ns: self.period.unsigned_abs().saturating_mul(period_unit.unwrap_or(0)),
        };
        if values.count.is_none() && values.time.is_none() {
            let kinds = Vec::from_iter(types.iter().map(|(kind, _)| &**kind).take(10)).join(", ");
            return Err(invalid(format!(
                "it is pprof, but not of CPU time: its values are [{kinds}]"
            )));
        }
        Ok(values)
    }

    fn frame(
        &self,
        function: &Function,
        line: &Line,
        module: &str,
        redactor: &Redactor,
    ) -> Result<Frame, Error> {
        let (name, file) = (self.text(function.name)?, self.text(function.file)?);
        let from_label = label::parse(self.text(function.system_name)?.trim_start(), redactor);
        let number = |number: i64| u32::try_from(number).unwrap_or(0);
        let is_script = file.contains("://")
            || file.starts_with("node:")
            || SCRIPT_ENDINGS.iter().any(|ending| file.ends_with(ending));
        let mut frame = match () {
            () if from_label.kind == FrameKind::Javascript => from_label,
            () if is_script && !label::parse(&name, redactor).kind.is_v8() => {
                let frame = label::without_stand_in(Frame::of_function(&name, &file, redactor));
                Frame { line: number(function.start_line), ..frame }
            }
            () => label::parse(&name, redactor),
        };
        let (line, column) = (number(line.line), number(line.column));
        match frame.kind {
            FrameKind::Javascript if line > 0 && (line, column) != (frame.line, frame.column) => {
                frame.position = Some(Position { url: frame.url.clone(), line, column });
            }
            FrameKind::Native if !module.is_empty() => {
                if frame.name == format!("[{module}]") {
                    frame.name.clear();
                }
                frame.module = module.to_owned();
            }
            _ => {}
        }
        Ok(frame)
    }

    /// Each location's frames, leaf first.
    fn locations(
        &self,
        profile: &mut Profile,
        redactor: &Redactor,
    ) -> Result<HashMap<u64, Vec<FrameId>>, Error> {
        let functions: HashMap<_, _> =
            self.functions.iter().map(|function| (function.id, function)).collect();
        let files: HashMap<_, _> =
            self.mappings.iter().map(|mapping| (mapping.id, mapping.file)).collect();
        let frames_of = |Location { id, mapping, lines }: &Location| {
            let file = self.text(files.get(mapping).copied().unwrap_or(0))?;
            let (module, mut frames) = (file.rsplit('/').next().unwrap_or_default(), Vec::new());
            for (index, line) in lines.iter().enumerate() {
                let missing = || {
                    invalid(format!(
                        "location {id} has function {}, which is missing",
                        line.function
                    ))
                };
                let frame = self.frame(
                    functions.get(&line.function).ok_or_else(missing)?,
                    line,
                    module,
                    redactor,
                )?;
                frames.push(profile.frame(Frame { inlined: index + 1 < lines.len(), ..frame }));
                profile.charge(0)?;
            }
            if lines.is_empty() {
                frames.push(profile.frame(Frame {
                    module: module.to_owned(),
                    ..Frame::unnamed(FrameKind::Native)
                }));
            }
            Ok((*id, frames))
        };
        self.locations.iter().map(frames_of).collect()
    }

    fn thread(&self, labels: &[Label]) -> Result<Thread, Error> {
        let (mut thread, mut process) = (Thread::default(), Process::default());
        for Label { key, text, number } in labels {
            let (key, value) = (self.text(*key)?, self.text(*text)?.into_owned());
            let id = value.parse().unwrap_or(*number as u32);
            match &*key {
                PID => process.pid = id,
                TID => thread.tid = id,
                THREAD_NAME => thread.name = value,
                PROCESS_NAME => process.name = value,
                PAGE => thread.page = value,
                Process::TYPE_LABEL => process.process_type = value,
                // A number, such as a time, would make a process of each sample.
                _ => process.set_label(key.into_owned(), value),
            }
        }
        Ok(Thread { process: Arc::new(process), ..thread })
    }
}

pub fn read(bytes: &[u8], redactor: &Redactor) -> Result<Profile, Error> {
    let (pprof, mut profile) = (decode(bytes)?, Profile::default());
    let (values, locations) = (pprof.values()?, pprof.locations(&mut profile, redactor)?);
    // The previous sample's locations from its root on, which the next one likely shares.
    let (mut threads, mut path) = (HashMap::default(), Vec::<(u64, Option<StackId>)>::new());
    for (index, sample) in pprof.samples.iter().enumerate() {
        let wrong = |cause: &str| invalid(format!("sample {index} {cause}"));
        let (count, duration_ns) =
            values.of(sample).ok_or_else(|| wrong("has a value missing, or below zero"))?;
        let from_root = || sample.locations.iter().rev();
        path.truncate(
            path.iter().zip(from_root()).take_while(|((known, _), id)| known == *id).count(),
        );
        for id in from_root().skip(path.len()) {
            let frames =
                locations.get(id).ok_or_else(|| wrong("has a location that is missing"))?;
            let caller = path.last().and_then(|(_, stack)| *stack);
            let stack = frames
                .iter()
                .rev()
                .try_fold(caller, |caller, frame| profile.stack(caller, *frame).map(Some))?;
            path.push((*id, stack));
        }
        let thread = match threads.get(&sample.labels) {
            Some(thread) => *thread,
            None => {
                let thread = pprof.thread(&sample.labels)?;
                profile.charge(thread.bytes())?;
                *threads.entry(&sample.labels).or_insert(profile.thread(thread))
            }
        };
        let stack = path.last().and_then(|(_, stack)| *stack);
        profile.push(ProfileSample {
            time: UnixNs(pprof.time_nanos),
            count,
            duration_ns,
            thread,
            stack,
            detail: Default::default(),
        })?;
    }
    Ok(profile)
}
