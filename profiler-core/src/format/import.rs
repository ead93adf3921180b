//! Tells a file's format by its content, and reads it.

use super::{
    cpuprofile::CpuProfile,
    error::{Error, invalid},
    firefox, folded, gzip,
    json::Deep,
    pprof,
    trace::Trace,
};
use crate::{
    profile::{Profile, Redactor},
    store,
};
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use std::{
    fmt,
    io::{self, BufRead, BufReader, Cursor, Read},
};

const HEAD_BYTES: u64 = 256 << 10;
const BUFFER_BYTES: usize = 64 << 10;
/// For the formats that must be held whole.
const MAX_BINARY_BYTES: u64 = 1 << 30;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub enum Contents {
    /// The bytes of a `.rprof` file.
    Recording(Vec<u8>),
    Whole(Box<Profile>),
    /// Perhaps, as it is nothing else.
    PerfScript(Box<dyn BufRead>),
}

/// The input may be gzipped.
pub fn read(mut input: Box<dyn Read>, redactor: &Redactor) -> Result<Contents, Error> {
    let mut head = head_of(&mut input)?;
    if head.starts_with(&gzip::MAGIC) {
        input = Box::new(gzip::Unpacker::new(Cursor::new(head).chain(input)));
        head = head_of(&mut input)?;
    }
    if head.starts_with(BYTE_ORDER_MARK) {
        head.drain(..BYTE_ORDER_MARK.len());
    }
    let is_folded = folded::starts_like_it(&head);
    // A stack may begin with `<module>`.
    let is_it =
        |(start, _): &&(&[u8], _)| head.starts_with(start) && !(is_folded && *start == b"<");
    if let Some((_, cause)) = FOREIGN.iter().find(is_it) {
        return Err(invalid(*cause));
    } else if head.is_empty() {
        return Err(invalid("it is empty, so it holds no samples"));
    }
    let (is_recording, is_json) = (head.starts_with(store::MAGIC), starts_like_json(&head));
    let is_pprof = pprof::starts_like_it(&head);
    let is_text = is_folded && !is_recording && !is_json && !is_pprof;
    if let Some(what) = is_text.then(|| folded::lookalike(&head)).flatten() {
        return Err(invalid(format!("line 1 is no folded stack, but {what}")));
    }
    let input = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(head).chain(input));
    let mut profile = match () {
        () if is_recording => return Ok(Contents::Recording(all_of(input)?)),
        () if is_json => from_json(input, redactor)?,
        () if is_pprof => pprof::read(&all_of(input)?, redactor)?,
        () if is_folded => folded::read(input, redactor)?,
        () => return Ok(Contents::PerfScript(Box::new(input))),
    };
    profile.sort();
    Ok(Contents::Whole(Box::new(profile)))
}

const UTF_16: &str = "it is in UTF-16, as PowerShell's `>` writes; save it as UTF-8";
const FOREIGN: [(&[u8], &str); 8] = [
    (b"PERFILE2", "it is perf's own binary data; pipe `perf script` into `renderprof top -`"),
    (b"DTiJ", "a jitdump holds names, not samples; use `renderprof record`"),
    (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is packed with zstd; unpack it first"),
    (&gzip::MAGIC, "it is gzipped twice; unpack it first"),
    (b"<", "it is markup, such as a flame graph or a web page, and holds no samples to read"),
    (b"\xff\xfe", UTF_16),
    (b"\xfe\xff", UTF_16),
];

fn head_of(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

fn all_of(input: impl Read) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    if input.take(MAX_BINARY_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BINARY_BYTES {
        return Err(invalid(
            "pprof, and a recording that is piped or gzipped, may have at most 1 GiB",
        ));
    }
    Ok(bytes)
}

/// A folded stack may begin with a bracket too.
fn starts_like_json(head: &[u8]) -> bool {
    let mut signs = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (signs.next(), signs.next()),
        (Some(b'{'), Some(b'"' | b'}') | None) | (Some(b'['), Some(b'{' | b']' | b'[') | None)
    )
}

/// The formats in JSON share no key but `profile`, so one pass reads any of them.
#[derive(Default)]
struct Document {
    v8: CpuProfile,
    trace: Option<Trace>,
    firefox: firefox::Document,
    is_source_map: bool,
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        source.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a profile or a trace")
    }

    fn visit_seq<List: SeqAccess<'de>>(self, list: List) -> Result<Self, List::Error> {
        Ok(Self { trace: Some(Trace::deserialize(SeqAccessDeserializer::new(list))?), ..self })
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        let mut inner = None;
        while let Some(key) = map.next_key::<String>()? {
            self.is_source_map |= key == "mappings";
            match key.as_str() {
                "traceEvents" => self.trace = Some(map.next_value()?),
                // Firefox's old tools wrap it so, and so does the reply to `Profiler.stop`.
                "profile" => inner = Some(map.next_value::<Deep<Self, 64>>()?.0),
                key if self.v8.take(key, &mut map)? || self.firefox.take(key, &mut map)? => {}
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(inner.unwrap_or(self))
    }
}

fn from_json(input: impl Read, redactor: &Redactor) -> Result<Profile, Error> {
    let (Document { v8, trace, firefox, is_source_map }, is_open) = super::json::read(input)?;
    let mut profile = Profile::default();
    profile.annotations.extent.may_be_cut_short = is_open;
    match trace {
        Some(trace) => trace.add_to(&mut profile, redactor)?,
        None if v8.has_nodes() => v8.add_to(&mut profile, Default::default(), None, redactor)?,
        None if firefox.has_threads() => firefox.add_to(&mut profile, redactor)?,
        None if is_source_map => {
            return Err(invalid("it is a source map; give its folder with --source-maps"));
        }
        None => {
            return Err(invalid(
                "it is JSON, but has none of `nodes`, `head`, `traceEvents` and `threads`",
            ));
        }
    }
    Ok(profile)
}
