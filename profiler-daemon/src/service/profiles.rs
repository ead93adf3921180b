//! The calls on named profiles.

use crate::history::History;
use renderprof_core::{
    analysis::Selection,
    profile::UnixNs,
    store::{
        self,
        ledger::{MAX_RUNNING_PROFILES, NamedProfile, Start},
    },
};
use renderprof_proto::wire;
use renderprof_proto::{self as proto, Retention};
use std::ops::Range;
use tonic::Status;

const MAX_TITLE_BYTES: usize = 256;

pub fn unavailable(cause: store::Error) -> Status {
    Status::unavailable(format!("history can't be used: {cause}"))
}

/// What history holds, as of one moment.
struct Held {
    /// Of the oldest stacks and of the oldest rollups.
    starts: [Option<UnixNs>; 2],
    gaps: Vec<Range<UnixNs>>,
}

impl Held {
    fn by(history: &History) -> Self {
        Self { starts: history.starts(), gaps: history.coverage(&Selection::default(), false).gaps }
    }
}

fn retention(profile: &NamedProfile, Held { starts, gaps }: &Held) -> Retention {
    let [stacks, rollups] = *starts;
    let next_gap = gaps.get(gaps.partition_point(|gap| gap.end <= profile.start));
    let has_gap = next_gap.is_some_and(|gap| profile.end.is_none_or(|end| gap.start < end));
    let Some(rollups) = rollups else { return Retention::Whole };
    match profile.end {
        Some(end) if end < rollups => Retention::Expired,
        _ if profile.start < rollups || has_gap => Retention::Partial,
        _ if stacks.is_none_or(|stacks| profile.start < stacks) => Retention::Rollups,
        _ => Retention::Whole,
    }
}

fn encode(profile: NamedProfile, held: &Held) -> proto::Profile {
    proto::Profile {
        retention: retention(&profile, held).into(),
        title: profile.title,
        start_time: Some(wire::timestamp(profile.start)),
        end_time: profile.end.map(wire::timestamp),
        record_samples: profile.record_samples,
    }
}

fn unknown(title: &str) -> Status {
    Status::not_found(format!("no profile has the title {title:?}"))
}

/// The newest with this title.
pub fn marker(history: &History, title: &str) -> Result<NamedProfile, Status> {
    let profile = history.ledger(|ledger| ledger.profiles(Some(title))).map_err(unavailable)?.pop();
    let profile = profile.ok_or_else(|| unknown(title))?;
    match retention(&profile, &Held::by(history)) {
        Retention::Expired => Err(Status::out_of_range(format!(
            "the range of the profile {title:?} has expired from history"
        ))),
        _ => Ok(profile),
    }
}

pub fn start(
    history: &History,
    proto::StartProfileRequest { title, record_samples }: proto::StartProfileRequest,
    start: UnixNs,
) -> Result<proto::StartProfileResponse, Status> {
    if title.len() > MAX_TITLE_BYTES {
        return Err(Status::invalid_argument(format!(
            "a title has at most {MAX_TITLE_BYTES} bytes"
        )));
    }
    let new = NamedProfile { title, start, end: None, record_samples };
    let (profile, already_started) =
        match history.ledger(|ledger| ledger.start_profile(&new)).map_err(unavailable)? {
            Start::Started => (new, false),
            Start::AlreadyRunning(running) => (running, true),
            Start::TooMany => {
                let message = format!("{MAX_RUNNING_PROFILES} profiles are running already");
                return Err(Status::resource_exhausted(message));
            }
        };
    Ok(proto::StartProfileResponse {
        profile: Some(encode(profile, &Held::by(history))),
        already_started,
    })
}

pub fn stop(history: &History, title: &str, end: UnixNs) -> Result<proto::Profile, Status> {
    let stopped = history.ledger(|ledger| ledger.stop_profile(title, end)).map_err(unavailable)?;
    let stopped = stopped.ok_or_else(|| match title {
        "" => Status::not_found("no profile is running"),
        _ => Status::not_found(format!("no running profile has the title {title:?}")),
    })?;
    Ok(encode(stopped, &Held::by(history)))
}

pub fn list(history: &History, title: Option<&str>) -> Result<Vec<proto::Profile>, Status> {
    let profiles = history.ledger(|ledger| ledger.profiles(title)).map_err(unavailable)?;
    let held = Held::by(history);
    Ok(profiles.into_iter().map(|profile| encode(profile, &held)).collect())
}

/// With no title, all that are stopped.
pub fn delete(history: &History, title: Option<&str>) -> Result<u32, Status> {
    let deleted = history.ledger(|ledger| ledger.delete_profiles(title)).map_err(unavailable)?;
    match title.filter(|_| deleted == 0) {
        None => Ok(deleted as u32),
        Some(title) if list(history, Some(title))?.is_empty() => Err(unknown(title)),
        Some(title) => Err(Status::failed_precondition(format!(
            "the profile {title:?} is running: stop it first"
        ))),
    }
}
