//! Folded stacks, the input of flame graph tools: `root;caller;leaf COUNT` on each line.

mod handlers;

pub use handlers::HandlerStacks;

use super::{
    error::{Error, invalid},
    label, lines,
};
use crate::{
    profile::{
        Frame, FrameId, FrameKind, Profile, ProfileSample, Redactor, StackId, Thread, UnixNs,
    },
    text::printable,
};
use foldhash::HashMap;
use std::io::{BufRead, Write};

const LINES_TO_JUDGE_BY: usize = 20;
const SEMICOLON: &str = r"\u{3b}";

/// The format has no quoting, and a semicolon would split the frame in two.
fn escape(text: &str) -> String {
    printable(text.trim_end()).replace(';', SEMICOLON)
}

/// The stack and its count. Some tools write counts with a fraction.
fn split(line: &str) -> Option<(&str, u64)> {
    let (stack, count) = line.rsplit_once([' ', '\t'])?;
    let is_number = count.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    Some((stack.trim_end(), count.parse::<f64>().ok().filter(|_| is_number)?.round() as u64))
}

/// What the text is, if its lines end in numbers though it has no stacks.
pub(super) fn lookalike(head: &[u8]) -> Option<&'static str> {
    let text = String::from_utf8_lossy(head);
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let stacks = Vec::from_iter(lines.filter_map(split).take(LINES_TO_JUDGE_BY).map(|it| it.0));
    let all = |is_it: fn(&str) -> bool| !stacks.is_empty() && stacks.iter().all(|it| is_it(it));
    let has_a_clock_time = |stack: &str| {
        let root = stack.split(';').next().unwrap_or_default().as_bytes();
        root.array_windows().any(|it| {
            matches!(
                it,
                [
                    b'0'..=b'2',
                    b'0'..=b'9',
                    b':',
                    b'0'..=b'5',
                    b'0'..=b'9',
                    b':',
                    b'0'..=b'5',
                    b'0'..=b'9'
                ]
            )
        })
    };
    let is_a_metric = |stack: &str| stack.ends_with("\"}");
    match () {
        () if all(has_a_clock_time) => Some("a line of a log"),
        () if text.contains("# TYPE ") || all(is_a_metric) => Some("a metric of Prometheus"),
        () if stacks.len() > 1 && all(|stack| split(stack).is_some()) => {
            Some("a line with two counts")
        }
        () => None,
    }
}

pub(super) fn starts_like_it(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let lines = text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let verdicts: Vec<_> =
        lines.take(LINES_TO_JUDGE_BY).map(|line| split(line).is_some()).collect();
    // The first stack alone may be longer than the head.
    let is_one_stack = verdicts.len() == 1 && text.matches(';').count() > 100;
    is_one_stack || 2 * verdicts.iter().filter(|is_one| **is_one).count() >= verdicts.len().max(1)
}

pub(super) fn read(input: impl BufRead, redactor: &Redactor) -> Result<Profile, Error> {
    let (mut profile, mut frames) = (Profile::default(), HashMap::<String, FrameId>::default());
    let thread = profile.thread(Thread::default());
    // Lines are mostly sorted, so each shares most of its start with the previous one.
    let (mut previous, mut path) = (String::new(), Vec::<(usize, StackId)>::new());
    lines::for_each(input, |number, line| {
        let (stack, count) = match split(line) {
            // A private method's name begins like a comment.
            _ if line.starts_with('#') && !line.contains(';') => return Ok(()),
            Some(parts) => parts,
            None => {
                return Err(invalid(format!(
                    "line {number} does not end in a count, as a folded stack does"
                )));
            }
        };
        let shared =
            stack.bytes().zip(previous.bytes()).take_while(|(one, other)| one == other).count();
        path.truncate(path.partition_point(|(end, _)| *end <= shared));
        let mut end = path.last().map_or(0, |(end, _)| *end);
        let at_line = |cause| invalid(format!("line {number}: {cause}"));
        for name in stack[end..].split(';') {
            let frame = frames.get(name).copied().unwrap_or_else(|| {
                let frame = profile.frame(label::parse(&name.replace(SEMICOLON, ";"), redactor));
                *frames.entry(name.to_owned()).or_insert(frame)
            });
            end += name.len() + 1;
            path.push((
                end,
                profile.stack(path.last().map(|(_, stack)| *stack), frame).map_err(at_line)?,
            ));
        }
        stack.clone_into(&mut previous);
        let stack = path.last().map(|(_, stack)| *stack);
        profile
            .push(ProfileSample {
                time: UnixNs(0),
                count,
                duration_ns: 0,
                thread,
                stack,
                detail: Default::default(),
            })
            .map_err(at_line)
    })?;
    Ok(profile)
}

pub fn write(profile: &Profile, output: &mut impl Write) -> Result<(), Error> {
    let mut labelled = Profile::default();
    let as_label = |frame: &Frame| Frame::named(FrameKind::Unknown, &escape(&label::label(frame)));
    let stacks = labelled.add_stacks(profile, as_label)?;
    // Index 0 is for samples with no stack.
    let place = |stack: Option<StackId>| stack.map_or(0, |stack| 1 + stack.index());
    let mut counts = vec![0; 1 + labelled.stacks().len()];
    for sample in profile.samples() {
        counts[place(sample.stack.map(|stack| stacks[stack.index()]))] += sample.count;
    }
    let mut callees = vec![Vec::new(); counts.len()];
    for (index, (caller, frame)) in labelled.stacks().enumerate() {
        callees[place(caller)].push((&*labelled.frames()[frame.index()].name, 1 + index));
    }
    let (mut line, mut to_write) = (String::new(), vec![(0, "", 0)]);
    while let Some((length, name, node)) = to_write.pop() {
        line.truncate(length);
        line.extend([if length == 0 { "" } else { ";" }, name]);
        if counts[node] > 0 {
            writeln!(output, "{} {}", if node == 0 { "[no stack]" } else { &line }, counts[node])?;
        }
        callees[node].sort_unstable();
        to_write
            .extend(callees[node].iter().rev().map(|(name, callee)| (line.len(), *name, *callee)));
    }
    Ok(())
}
