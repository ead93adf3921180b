//! Reads `perf script` text: bare `ADDRESS SYMBOL` lines with a blank line after each sample,
//! or perf's usual headers, offsets and modules.

mod line;

use crate::profile::{
    Chunk, ChunkBuilder, ChunkError, Frame, FrameId, FrameKind, FrameTable, MAX_DEPTH, Process,
    Redactor, Thread, UnixNs,
};
use line::{FrameLine, Header};
use std::{
    collections::HashMap,
    io::{self, BufRead, Read},
    sync::Arc,
};

const MAX_LINE_BYTES: u64 = 1 << 20;
const FRAMES_PER_CHUNK: usize = 1 << 20;
/// Text that shows no sample in this many lines is some other kind of file.
const MAX_LEADING_DAMAGE: u64 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("line {0} is longer than the limit of {MAX_LINE_BYTES} bytes")]
    LongLine(u64),
    #[error("line {line}: {cause}")]
    Sample { line: u64, cause: ChunkError },
    #[error("line {0} is no part of a sample, and most other lines are none either")]
    Foreign(u64),
    #[error("its lines end in carriage returns alone; convert them to line feeds")]
    CarriageReturns,
    #[error("it holds no samples")]
    Empty,
}

/// Lines that were skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    pub lines: u64,
    pub first_line: u64,
}

impl Damage {
    fn add(&mut self, line_number: u64) {
        self.first_line = if self.lines == 0 { line_number } else { self.first_line };
        self.lines += 1;
    }
}

pub fn read(
    mut input: impl BufRead,
    redactor: &Redactor,
    sink: &mut dyn FnMut(Chunk),
) -> Result<Damage, Error> {
    let mut reader = TextParser::default();
    let mut bytes = Vec::new();
    loop {
        bytes.clear();
        reader.line_number += 1;
        match input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes)? as u64 {
            0 => break,
            length if length > MAX_LINE_BYTES => return Err(Error::LongLine(reader.line_number)),
            _ => {}
        }
        if reader.line_number == 1 && bytes.trim_ascii().contains(&b'\r') {
            return Err(Error::CarriageReturns);
        }
        let line = String::from_utf8_lossy(&bytes);
        reader.line(line.trim_start_matches('\u{feff}').trim_ascii(), redactor)?;
        if reader.open.is_none() && reader.stacks.len() + reader.samples.len() >= FRAMES_PER_CHUNK {
            sink(reader.take_chunk()?);
        }
    }
    reader.close_sample();
    match reader.doubts {
        Damage { lines, first_line } if lines > reader.convincing_lines => {
            return Err(Error::Foreign(first_line));
        }
        _ if !reader.seen_sample => return Err(Error::Empty),
        _ => sink(reader.take_chunk()?),
    }
    Ok(reader.damage)
}

struct TextSample {
    time: UnixNs,
    duration_ns: u64,
    thread: Thread,
    has_header: bool,
    /// Its header has a time, or the event of a clock.
    is_convincing: bool,
    line_number: u64,
    stack_start: usize,
    stack_end: usize,
}

#[derive(Default)]
struct TextParser {
    line_number: u64,
    damage: Damage,
    /// Those and the lines that may be of any text, as against those that only perf would write.
    doubts: Damage,
    convincing_lines: u64,
    seen_sample: bool,
    table: FrameTable,
    /// Most lines repeat, and parsing a name costs far more than finding it here.
    known_lines: HashMap<String, (FrameId, bool)>,
    processes: HashMap<u32, Arc<Process>>,
    open: Option<TextSample>,
    samples: Vec<TextSample>,
    stacks: Vec<FrameId>,
}

impl TextParser {
    fn line(&mut self, line: &str, redactor: &Redactor) -> Result<(), Error> {
        if line.is_empty() {
            self.close_sample();
        } else if let Some(&(frame, is_convincing)) = self.known_lines.get(line) {
            self.push_frame(frame, is_convincing)?;
        } else if line.starts_with('#') {
            // A comment.
        } else if let Some(header) = Header::parse(line).filter(|_| self.can_be_header(line)) {
            self.close_sample();
            // Side-band records and tracepoints print headers too.
            if !header.rest.starts_with("PERF_RECORD_") && !header.event.starts_with("PERF_RECORD_")
            {
                self.open_sample(&header, true);
            }
            if let Some(frame) = FrameLine::parse(header.rest) {
                let id = self.table.intern(frame.frame(redactor));
                self.push_frame(id, frame.is_convincing)?;
                self.close_sample();
            }
        } else if let Some(frame) = FrameLine::parse(line) {
            let id = self.table.intern(frame.frame(redactor));
            self.known_lines.insert(line.to_owned(), (id, frame.is_convincing));
            self.push_frame(id, frame.is_convincing)?;
        } else {
            self.damage.add(self.line_number);
            self.doubts.add(self.line_number);
            if !self.seen_sample && self.damage.lines > MAX_LEADING_DAMAGE {
                return Err(Error::Foreign(self.damage.first_line));
            }
        }
        Ok(())
    }

    /// A thread may be called `cc1` and a function `f 1 x:`, so some lines read both ways.
    /// Inside a sample such a line is a frame.
    fn can_be_header(&self, line: &str) -> bool {
        let in_stack = self
            .open
            .as_ref()
            .is_some_and(|open| open.has_header || open.stack_start < self.stacks.len());
        !in_stack || FrameLine::parse(line).is_none()
    }

    fn open_sample(&mut self, header: &Header<'_>, has_header: bool) {
        let (pid, name) = (header.pid, header.name);
        let process = self.processes.entry(pid).or_insert_with(|| {
            let name = if pid == 0 { "" } else { name }.to_owned();
            Arc::new(Process { pid, name, ..Process::default() })
        });
        self.open = Some(TextSample {
            time: header.time,
            duration_ns: header.duration_ns,
            thread: Thread {
                process: Arc::clone(process),
                tid: header.tid,
                name: name.to_owned(),
                page: String::new(),
            },
            has_header,
            is_convincing: header.time != UnixNs::default() || header.event.contains("-clock"),
            line_number: self.line_number,
            stack_start: self.stacks.len(),
            stack_end: 0,
        });
    }

    fn push_frame(&mut self, frame: FrameId, is_convincing: bool) -> Result<(), Error> {
        if is_convincing || self.open.as_ref().is_some_and(|open| open.is_convincing) {
            self.convincing_lines += 1;
        } else {
            self.doubts.add(self.line_number);
        }
        if self.open.is_none() {
            self.open_sample(&Header::default(), false);
        }
        if self.open.as_ref().is_some_and(|open| self.stacks.len() - open.stack_start >= MAX_DEPTH)
        {
            return Err(Error::Sample { line: self.line_number, cause: ChunkError::TooDeep });
        }
        self.stacks.push(frame);
        Ok(())
    }

    fn close_sample(&mut self) {
        if let Some(mut sample) = self.open.take() {
            if sample.is_convincing && sample.duration_ns > 0 {
                self.convincing_lines += 1;
            } else if sample.stack_start == self.stacks.len() {
                self.doubts.add(sample.line_number);
            }
            if sample.stack_start == self.stacks.len() {
                self.stacks.push(self.table.intern(Frame::unnamed(FrameKind::Unknown)));
            }
            sample.stack_end = self.stacks.len();
            self.samples.push(sample);
            self.seen_sample = true;
        }
    }

    fn take_chunk(&mut self) -> Result<Chunk, Error> {
        let times = || self.samples.iter().map(|sample| sample.time);
        let (first, last) = (times().min().unwrap_or_default(), times().max().unwrap_or_default());
        let mut builder = ChunkBuilder::new(self.table.frames());
        for sample in self.samples.drain(..) {
            let thread = builder.thread(sample.thread);
            let stack = &self.stacks[sample.stack_start..sample.stack_end];
            builder
                .push(sample.time, sample.duration_ns, thread, stack)
                .map_err(|cause| Error::Sample { line: self.line_number, cause })?;
        }
        let chunk = builder.finish(first..UnixNs(last.0 + 1), 0);
        self.stacks.clear();
        self.known_lines.clear();
        self.table = FrameTable::default();
        Ok(chunk)
    }
}
