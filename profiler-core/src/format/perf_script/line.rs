//! The two kinds of line in `perf script` text: a sample's header, and a frame.

use crate::profile::{Frame, FrameKind, Redactor, UnixNs};

/// `COMM [PID/]TID [CPU] SECONDS: PERIOD EVENT:`, where any field may be missing.
#[derive(Debug, Default)]
pub struct Header<'a> {
    pub name: &'a str,
    /// Zero unless perf was asked for it.
    pub pid: u32,
    pub tid: u32,
    pub time: UnixNs,
    pub duration_ns: u64,
    pub event: &'a str,
    /// Without call graphs, the only frame follows on the same line.
    pub rest: &'a str,
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        // Each word with the offset at which it ends.
        let mut words = line
            .split_ascii_whitespace()
            .map(|word| (word, word.as_ptr().addr() - line.as_ptr().addr() + word.len()))
            .peekable();
        // A thread's name may hold spaces and colons, so the fields are read back from the
        // first colon that follows a number.
        let mut fields: Vec<(&str, usize)> = Vec::new();
        let (mut last, mut end) = loop {
            let (word, end) = words.next().filter(|_| fields.len() < 16)?;
            let follows_number = fields.last().is_some_and(|(field, _)| is_number(field));
            match word.strip_suffix(':') {
                Some(word) if follows_number || seconds(word).is_some() => break (word, end),
                _ => fields.push((word, end)),
            }
        };

        let mut header = Self::default();
        let mut period = None;
        if let Some(time) = seconds(last) {
            header.time = time;
            last = "";
            let mut after = words.clone();
            period = after.next_if(|(word, _)| word.parse::<u64>().is_ok());
            if let Some((event, event_end)) = after.next_if(|(word, _)| word.ends_with(':')) {
                (last, end) = (event.trim_end_matches(':'), event_end);
            } else if let (Some((_, period_end)), None) = (period, after.peek()) {
                end = period_end;
            }
        } else if matches!(fields[..], [_, .., (before, _), _] if is_number(before)) {
            period = fields.pop_if(|(word, _)| word.parse::<u64>().is_ok());
        }
        header.event = last;
        header.rest = line[end..].trim_ascii();
        // Only the clocks have periods in nanoseconds.
        if last.starts_with("cpu-clock") || last.starts_with("task-clock") {
            header.duration_ns = period.map_or(0, |(word, _)| word.parse().unwrap_or(u64::MAX));
        }

        fields.pop_if(|(cpu, _)| cpu.starts_with('[') && is_number(cpu));
        if let Some((ids, _)) = fields.pop_if(|(ids, _)| is_number(ids)) {
            let (pid, tid) = ids.split_once('/').unwrap_or(("", ids));
            (header.pid, header.tid) = (pid.parse().unwrap_or(0), tid.parse().unwrap_or(0));
        }
        header.name = &line[..fields.last().map_or(0, |(_, end)| *end)];
        Some(header)
    }
}

/// A pid, `PID/TID`, `[CPU]` or a period.
fn is_number(word: &str) -> bool {
    word.ends_with(|last: char| last.is_ascii_digit() || last == ']')
        && word.bytes().all(|byte| byte.is_ascii_digit() || b"/[]-".contains(&byte))
}

fn seconds(word: &str) -> Option<UnixNs> {
    let (whole, fraction) = word.split_once('.')?;
    let scale = 10_i64.pow(9_u32.checked_sub(u32::try_from(fraction.len()).ok()?)?);
    let whole = i64::from(whole.parse::<u32>().ok()?);
    Some(UnixNs(whole * 1_000_000_000 + i64::from(fraction.parse::<u32>().ok()?) * scale))
}

/// `ADDRESS SYMBOL[+0xOFFSET] [(MODULE)]`
#[derive(Debug)]
pub struct FrameLine<'a> {
    /// Words of other texts, such as `12 apples` or a line of a perf map, can pass for a frame too.
    pub is_convincing: bool,
    in_kernel: bool,
    symbol: &'a str,
    module: &'a str,
}

impl<'a> FrameLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (address, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let digits = address.trim_start_matches("0x");
        let address = u64::from_str_radix(digits, 16).ok()?;
        let (symbol, module) = split_module(rest);
        let is_offset = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let symbol = match symbol.rsplit_once("+0x") {
            Some((symbol, offset)) if is_offset(offset) => symbol,
            _ => symbol,
        };
        let in_kernel = address >> 48 == 0xffff || module.starts_with("[kernel");
        let symbol = symbol.trim_ascii();
        let has = |is_it: fn(&u8) -> bool| digits.as_bytes().iter().any(is_it);
        let is_address =
            has(u8::is_ascii_digit) && (digits.len() >= 5 || has(u8::is_ascii_alphabetic));
        let has_size = symbol.split_once(' ').is_some_and(|(word, _)| is_offset(word));
        // So begin the lines of `nm` and kallsyms, and a commit's title.
        let words =
            symbol.split(' ').take_while(|it| it.bytes().all(|byte| byte.is_ascii_alphabetic()));
        let is_other_text = symbol.find(' ') == Some(1) || words.take(3).count() == 3;
        let is_convincing =
            !module.is_empty() || is_address && !symbol.is_empty() && !has_size && !is_other_text;
        Some(Self { is_convincing, in_kernel, symbol, module })
    }

    pub fn frame(&self, redactor: &Redactor) -> Frame {
        let name = if self.symbol == "[unknown]" { "" } else { self.symbol };
        let module = self.module.rsplit('/').next().unwrap_or_default();
        let generated = module.starts_with("jitted-")
            || (module.starts_with("perf-") && module.ends_with(".map"));
        if let Some(frame) = Frame::from_v8_name(name, redactor) {
            return frame;
        }
        match (name, module) {
            _ if self.in_kernel => Frame::named(FrameKind::Kernel, name),
            ("", _) if generated => Frame::unnamed(FrameKind::UnnamedJit),
            _ if generated => Frame::from_code_name(name, redactor),
            ("", "" | "[unknown]") => Frame::unnamed(FrameKind::Unknown),
            _ => Frame::from_symbol(name, module),
        }
    }
}

/// A C++ parameter list also ends in a parenthesis, but holds no path.
fn split_module(text: &str) -> (&str, &str) {
    let split = text.strip_suffix(')').and_then(|text| {
        let text = text.strip_suffix(" (deleted)").unwrap_or(text);
        let start = text.rfind(" (/").max(text.rfind(" ([")).or_else(|| text.rfind(" ("))?;
        let module = &text[start + 2..];
        let is_module = module.starts_with(['/', '[']) || !module.contains([' ', ',', '(', ')']);
        is_module.then_some((&text[..start], module))
    });
    split.unwrap_or((text, ""))
}
