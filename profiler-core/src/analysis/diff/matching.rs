//! Finds the same function, page or thread on both sides, though hashes, ports, lines and pids differ.

use super::side::Side;
use crate::{
    analysis::top::{Subject, Tally},
    profile::{Frame, FrameKind, Nameless},
};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use std::collections::BTreeMap;

/// Bundlers put a hash in a name as hex digits, or as eight signs of base 32 or 64 at its end.
fn without_hashes(segment: &str) -> String {
    let (stem, ending) = segment.rsplit_once('.').unwrap_or((segment, ""));
    let is_hash = |word: &str| {
        word.len() >= 6
            && word.bytes().all(|byte| byte.is_ascii_hexdigit())
            && (word.len() >= 8 || word.bytes().any(|byte| byte.is_ascii_digit()))
    };
    let is_version = |word: &str| word.trim_start_matches('v').parse::<u32>().is_ok();
    let short_hash =
        stem.len().checked_sub(9).and_then(|start| stem.split_at_checked(start)).filter(
            |(_, hash)| {
                hash.starts_with(['-', '.'])
                    && hash.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
            },
        );
    let words =
        short_hash.map_or(stem, |(name, _)| name).split(['.', '-', '_', '~', '@']).chain([ending]);
    Vec::from_iter(words.filter(|word| !word.is_empty() && !is_hash(word) && !is_version(word)))
        .join(".")
}

pub fn without_port(origin: &str) -> &str {
    origin
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(origin, |(rest, _)| rest)
}

/// Without ports, hashes and versions. All blobs are alike.
fn stable_url(url: &str) -> String {
    let segments =
        url.split(['/', '\\']).take(if url.starts_with("blob:") { 3 } else { usize::MAX });
    Vec::from_iter(segments.map(|segment| without_hashes(without_port(segment)))).join("/")
}

/// What a function keeps from build to build.
pub fn stable_frame(frame: &Frame) -> Frame {
    let url = stable_url(&frame.url).rsplit('/').next().unwrap_or_default().to_owned();
    Frame {
        url,
        module: frame.module.clone(),
        category: frame.category.filter(|_| frame.name.is_empty()),
        ..Frame::named(frame.kind, &frame.name)
    }
}

fn stable_subject(subject: &Subject, tally: &Tally) -> Frame {
    let group = |name: &str| Frame::named(FrameKind::Unknown, name);
    match (subject, &tally.thread) {
        (Subject::Code(frame), _) => stable_frame(frame),
        (Subject::Group(name), _) if name.contains("://") => group(without_port(name)),
        (Subject::Group(name), _) => group(name),
        (Subject::NamelessPage { name, .. }, _) => group(Nameless::without_pid(name)),
        (Subject::Thread { .. }, Some(thread)) => group(&thread.name),
        (_, thread) => group(thread.as_ref().map_or("", |thread| thread.process.kind())),
    }
}

/// A row of one side.
#[derive(Clone, Copy)]
struct Member<'a> {
    side: usize,
    index: usize,
    subject: &'a Subject,
    /// If it is a function with a place.
    script: Option<&'a Frame>,
    samples: u64,
}

/// A row of the comparison.
#[derive(Default)]
pub struct Match {
    /// The code's frame, as the later side has it; otherwise only a name.
    pub frame: Frame,
    /// How many functions of that name it adds up, as they could not be told apart.
    pub functions: usize,
    pub subjects: [Option<Subject>; 2],
}

/// For each side's script, the names of the functions that are found on both, by their places.
type Landmarks<'a> = HashMap<(usize, &'a str), BTreeMap<(u32, u32), &'a str>>;

fn place(frame: &Frame) -> (u32, u32) {
    (frame.line, frame.character_offset.unwrap_or(frame.column))
}

/// Where a function lies from the landmark before it, which an edit elsewhere does not change.
fn bearing<'a>(side: usize, frame: &Frame, landmarks: &Landmarks<'a>) -> (&'a str, u32, u32) {
    let place = place(frame);
    let landmark =
        landmarks.get(&(side, &*frame.url)).and_then(|script| script.range(..=place).next_back());
    let ((line, column), name) = landmark.map_or(((0, 0), ""), |(place, name)| (*place, *name));
    (name, place.0 - line, if place.0 == line { place.1 - column } else { place.1 })
}

fn is_a_pair(members: &[Member<'_>]) -> bool {
    matches!(members, [one, other] if one.side != other.side)
}

/// Returns the rows, and for each side which of them each of its own rows is part of.
pub fn match_rows(sides: [&Side; 2]) -> (Vec<Match>, [Vec<usize>; 2]) {
    let scripts = sides.map(|side| {
        HashSet::from_iter(side.rows().map(|(subject, tally)| stable_subject(subject, tally).url))
    });
    let mut groups = IndexMap::<Frame, Vec<Member<'_>>>::new();
    for (side, rows) in sides.map(Side::rows).into_iter().enumerate() {
        for (index, (subject, tally)) in rows.enumerate() {
            let script = match subject {
                Subject::Code(frame) if frame.kind == FrameKind::Javascript => Some(&**frame),
                _ => None,
            };
            let mut stable = stable_subject(subject, tally);
            // A script that only one side has may have a hash that was not taken for one.
            if !scripts[1 - side].contains(&stable.url) {
                stable.url.clear();
            }
            groups.entry(stable).or_default().push(Member {
                side,
                index,
                subject,
                script,
                samples: tally.own.samples,
            });
        }
    }
    let mut landmarks = Landmarks::default();
    for member in groups.values().filter(|members| is_a_pair(members)).flatten() {
        if let Some(frame) = member.script.filter(|frame| !frame.name.is_empty()) {
            landmarks
                .entry((member.side, &frame.url))
                .or_default()
                .insert(place(frame), &frame.name);
        }
    }

    let (mut matches, mut rows) = (Vec::new(), sides.map(|side| vec![0; side.rows().count()]));
    for (stable, members) in &groups {
        let mut by_bearing = IndexMap::<_, Vec<_>>::new();
        for member in members {
            let bearing = member.script.filter(|_| !is_a_pair(members)).map(|frame| {
                let path = (!stable.url.is_empty()).then(|| stable_url(&frame.url));
                (path, bearing(member.side, frame, &landmarks))
            });
            by_bearing.entry(bearing).or_default().push(*member);
        }
        let is_on_both =
            |members: &Vec<Member<'_>>| members.iter().any(|member| member.side != members[0].side);
        let (found, strays): (Vec<_>, Vec<_>) = by_bearing.into_values().partition(is_on_both);
        for members in found.into_iter().chain([strays.concat()]) {
            let Some(shown) = members.iter().max_by_key(|member| (member.side, member.samples))
            else {
                continue;
            };
            let count = |side| {
                members
                    .iter()
                    .filter(|member| member.side == side && member.script.is_some())
                    .count()
            };
            members.iter().for_each(|member| rows[member.side][member.index] = matches.len());
            matches.push(Match {
                frame: shown.script.unwrap_or(stable).clone(),
                functions: count(0).max(count(1)),
                subjects: [0, 1].map(|side| {
                    let own = members.iter().filter(|member| member.side == side);
                    own.max_by_key(|member| member.samples).map(|member| member.subject.clone())
                }),
            });
        }
    }
    (matches, rows)
}

#[cfg(test)]
mod tests {
    use super::stable_url;

    #[test]
    fn urls_of_two_builds_are_alike_and_those_of_two_scripts_are_not() {
        for (one, other) in [
            ("http://a.test:8001/main.3f2a9c1b.js", "http://a.test:9/main.0badcafe.js"),
            ("https://a.test/assets/index-BxT3_a-Q.js", "https://a.test/assets/index-Cq0zzWm1.js"),
            ("https://a.test/app-KQ7ZJX2M.js", "https://a.test/app-AAAAZZZZ.js"),
            ("https://a.test/react@18.2.0/a.js", "https://a.test/react@19.0.1/a.js"),
            ("https://a.test/9f86d081884c/a.chunk.js", "https://a.test/2c26b46b68ff/a.chunk.js"),
            ("blob:https://a.test/1f0e-aa", "blob:https://a.test/77b2-zz"),
        ] {
            assert_eq!(stable_url(one), stable_url(other));
        }
        for (one, other) in [
            ("app-settings.js", "app-checkout.js"),
            ("a/facade.js", "a/decade.js"),
            ("a/x.js", "b/x.js"),
        ] {
            assert_ne!(stable_url(one), stable_url(other));
        }
    }
}
