//! Reads deoptimizations from V8's log, in which the lines of all renderers are mixed.

use crate::profile::{Deopts, Frame, FrameKind, Redactor};
use foldhash::HashMap;
use indexmap::IndexMap;

/// `--log-code` says whose code lies at an address. V8 drops all flags after one that it does not
/// know, so the two that only shorten the log come last.
pub const FLAGS: &str = "--log-deopt --log-code --logfile=- --no-logfile-per-isolate --no-log-source-code --no-log-source-position";

const EVENTS: [&str; 16] = [
    "code-creation",
    "code-deopt",
    "code-disable-optimization",
    "code-move",
    "code-delete",
    "code-source-info",
    "sfm-move",
    "sfi-move",
    "script-source",
    "new",
    "delete",
    "heap-capacity",
    "heap-available",
    "v8-version",
    "v8-platform",
    "profiler",
];
/// Past this, the code that was logged so far is forgotten.
const MAX_BYTES: usize = 256 << 20;
const MAX_FUNCTIONS: usize = 100_000;
const MAX_REASONS: usize = 64;
const MAX_REASON_BYTES: usize = 256;
const CODE_AT_ONE_ADDRESS: usize = 16;

/// A function, and the start of the heap that it lies in, which tells isolates apart.
type CodeId = (usize, u64);

pub struct DeoptLog {
    redactor: Redactor,
    functions: indexmap::IndexSet<Frame, foldhash::fast::RandomState>,
    /// Renderers are forks, so they put their code at the same addresses.
    optimized: HashMap<u64, Vec<CodeId>>,
    /// `None` if several functions have the name.
    by_name: HashMap<String, Option<usize>>,
    bytes: usize,
    deopts: IndexMap<Frame, (Deopts, HashMap<u64, u32>)>,
    /// Whether V8 has logged anything.
    pub has_events: bool,
    /// Events whose function could not be told.
    pub unmatched: u64,
}

/// V8 writes commas, backslashes and what is not printable as `\xNN`, `\uNNNN`, `\\` and `\n`.
fn unescape(field: &str) -> String {
    let (mut text, mut rest) = (Vec::new(), field);
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.extend(plain.encode_utf16());
        let digits =
            |count| Some((u16::from_str_radix(escape.get(1..=count)?, 16).ok()?, 1 + count));
        let (unit, length) = match escape.bytes().next() {
            Some(b'x') => digits(2),
            Some(b'u') => digits(4),
            Some(b'n') => Some((b'\n'.into(), 1)),
            Some(b'\\') => Some((b'\\'.into(), 1)),
            _ => None,
        }
        .unwrap_or((b'\\'.into(), 0));
        text.push(unit);
        rest = &escape[length..];
    }
    String::from_utf16_lossy(&text) + rest
}

fn address(field: &str) -> Option<u64> {
    u64::from_str_radix(field.strip_prefix("0x")?, 16).ok()
}

impl DeoptLog {
    pub fn new(redactor: Redactor) -> Self {
        let (functions, optimized, by_name, deopts) = Default::default();
        Self {
            redactor,
            functions,
            optimized,
            by_name,
            bytes: 0,
            deopts,
            has_events: false,
            unmatched: 0,
        }
    }

    /// Says whether the line is V8's, and not something else that the browser printed.
    pub fn add(&mut self, line: &str) -> bool {
        let fields: Vec<_> = line.trim_end().splitn(12, ',').collect();
        match fields[..] {
            ["code-creation", _, _, _, start, _, name, shared, mark] => {
                _ = self.created(start, name, shared, mark)
            }
            // Leaving a loop's code, or making way for better, is part of getting faster.
            ["code-deopt", .., reason] if reason.contains("OSR") => {}
            ["code-deopt", _, _, start, _, _, _, place, reason] => {
                self.unmatched += u64::from(self.deoptimized(start, place, reason).is_none())
            }
            ["code-deopt", ..] => self.unmatched += 1,
            ["code-disable-optimization", name, reason] => {
                self.unmatched += u64::from(self.disabled(name, reason).is_none())
            }
            [event, _, ..] if EVENTS.contains(&event) => {}
            _ => return false,
        }
        self.has_events = true;
        true
    }

    fn created(&mut self, start: &str, name: &str, shared: &str, mark: &str) -> Option<()> {
        if self.bytes > MAX_BYTES {
            (self.functions, self.optimized, self.by_name, self.bytes) = Default::default();
        }
        let frame = Frame::from_v8_name(&format!("JS:~{}", unescape(name)), &self.redactor)?;
        let (function, is_new) = self.functions.insert_full(
            Some(frame.function()).filter(|frame| frame.kind == FrameKind::Javascript)?,
        );
        if is_new {
            self.bytes += 2 * (size_of::<Frame>() + name.len());
            self.by_name
                .entry(frame.name)
                .and_modify(|only| *only = None)
                .or_insert(Some(function));
        }
        if mark.contains(['*', '+']) {
            let codes = self.optimized.entry(address(start)?).or_default();
            codes.drain(..codes.len().saturating_sub(CODE_AT_ONE_ADDRESS - 1));
            codes.push((function, address(shared)? >> 32));
            self.bytes += 128;
        }
        Some(())
    }

    /// `place` is `<URL:LINE:COLUMN>`, then `inlined at <…>` for each caller.
    fn deoptimized(&mut self, start: &str, place: &str, reason: &str) -> Option<()> {
        let outermost =
            unescape(place.rsplit(" inlined at ").next()?.strip_prefix('<')?.strip_suffix('>')?);
        let place = Frame::from_name_and_place(&format!(" {outermost}"), &self.redactor);
        let codes = self.optimized.get(&address(start)?)?;
        let start_of = |(function, _): &&CodeId| {
            (self.functions[*function].line, self.functions[*function].column)
        };
        let code = match place {
            // The function that holds the place is the last to start before it.
            Some(place) => {
                let in_script =
                    codes.iter().filter(|(function, _)| self.functions[*function].url == place.url);
                in_script
                    .filter(|code| start_of(code) <= (place.line, place.column))
                    .max_by_key(start_of)
            }
            None => None,
        };
        let only =
            || codes.last().filter(|(last, _)| codes.iter().all(|(function, _)| function == last));
        let (function, isolate) = *code.or_else(only)?;
        let (deopts, by_isolate) = self.entry(function)?;
        (deopts.reasons.len() < MAX_REASONS && reason.len() <= MAX_REASON_BYTES).then_some(())?;
        *deopts.reasons.entry(unescape(reason)).or_default() += 1;
        let count = by_isolate.entry(isolate).or_default();
        *count += 1;
        deopts.most_in_one_isolate = deopts.most_in_one_isolate.max(*count);
        Some(())
    }

    /// V8 gives only the function's name.
    fn disabled(&mut self, name: &str, reason: &str) -> Option<()> {
        let function =
            (*self.by_name.get(&unescape(name))?).filter(|_| reason.len() <= MAX_REASON_BYTES)?;
        self.entry(function)?.0.disabled = unescape(reason);
        Some(())
    }

    fn entry(&mut self, function: usize) -> Option<&mut (Deopts, HashMap<u64, u32>)> {
        let function = &self.functions[function];
        (self.deopts.len() < MAX_FUNCTIONS || self.deopts.contains_key(function)).then_some(())?;
        let new =
            || (Deopts { function: function.clone(), ..Deopts::default() }, HashMap::default());
        Some(self.deopts.entry(function.clone()).or_insert_with(new))
    }

    pub fn deopts(&self) -> Vec<Deopts> {
        self.deopts.values().map(|(deopts, _)| deopts.clone()).collect()
    }
}
