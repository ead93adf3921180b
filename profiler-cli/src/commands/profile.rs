//! `renderprof profile`

use crate::{
    arguments,
    output::{
        self, note,
        table::{self, Column},
    },
    server::Server,
};
use renderprof_core::profile::UnixNs;
use renderprof_proto::wire;
use renderprof_proto::{self as proto, Profile, Retention};
use renderprof_query::client::{Client, call_failed};
use renderprof_query::time_text;
use serde_json::{Value, json};
use std::{io, time::Duration};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Print the profiles as one JSON object
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start a profile, which other commands then read with --marker TITLE
    Start {
        title: Option<String>,
        /// Make GetCallTree give each sample's node and time
        #[arg(long)]
        record_samples: bool,
    },
    /// Stop a profile, by default the newest, and wait until its samples can be read
    Stop { title: Option<String> },
    /// List the profiles, and what history still has of each
    List { title: Option<String> },
    /// Forget the stopped profiles with a title, but not their samples
    Delete {
        #[arg(required_unless_present = "all")]
        title: Option<String>,
        /// Forget all that are stopped
        #[arg(long, conflicts_with = "title")]
        all: bool,
    },
    /// Change the time between samples, for every process, until the daemon stops
    Interval {
        /// From 100us, if the kernel allows that, to 1s
        #[arg(value_name = "D", value_parser = arguments::duration)]
        interval: Duration,
    },
}

pub async fn run(Arguments { action, json, server }: Arguments) -> anyhow::Result<()> {
    let profiles = call(&mut server.connect().await?, action).await.map_err(call_failed)?;
    if json {
        output::print_json(&json!({"profiles": profiles.iter().map(to_json).collect::<Value>()}))?;
    } else {
        print_table(&profiles)?;
    }
    Ok(())
}

/// Returns the profiles to show.
async fn call(client: &mut Client, action: Action) -> Result<Vec<Profile>, tonic::Status> {
    match action {
        Action::Start { title, record_samples } => {
            let request =
                proto::StartProfileRequest { title: title.unwrap_or_default(), record_samples };
            let reply = client.start_profile(request).await?.into_inner();
            if reply.already_started {
                note("a profile with this title is running already, and goes on");
            }
            return Ok(reply.profile.into_iter().collect());
        }
        Action::Stop { title } => {
            let request = proto::StopProfileRequest { title: title.unwrap_or_default() };
            return Ok(client
                .stop_profile(request)
                .await?
                .into_inner()
                .profile
                .into_iter()
                .collect());
        }
        Action::List { title } => {
            let reply =
                client.list_profiles(proto::ListProfilesRequest { title }).await?.into_inner();
            if reply.profiles.is_empty() {
                note("there is no profile to list: `renderprof profile start TITLE` starts one");
            }
            return Ok(reply.profiles);
        }
        Action::Delete { title: Some(title), .. } => {
            client.delete_profile(proto::DeleteProfileRequest { title }).await?;
        }
        Action::Delete { title: None, .. } => {
            client.delete_all_profiles(proto::DeleteAllProfilesRequest {}).await?;
        }
        Action::Interval { interval } => {
            let request = proto::SetSamplingIntervalRequest { interval: interval.try_into().ok() };
            let previous =
                client.set_sampling_interval(request).await?.into_inner().previous_interval;
            let previous = Duration::try_from(previous.unwrap_or_default()).unwrap_or_default();
            note(format!("the interval is now {interval:?}, and was {previous:?}"));
        }
    }
    Ok(Vec::new())
}

fn held(profile: &Profile) -> &'static str {
    match profile.retention() {
        Retention::Whole | Retention::Unspecified => "whole",
        Retention::Rollups => "rollups",
        Retention::Partial => "partial",
        Retention::Expired => "expired",
    }
}

fn start(profile: &Profile) -> UnixNs {
    wire::time(profile.start_time.unwrap_or_default())
}

fn seconds(profile: &Profile) -> Option<f64> {
    Some(wire::time(profile.end_time?).since(start(profile)).as_secs_f64())
}

fn print_table(profiles: &[Profile]) -> io::Result<()> {
    use Column::{Number, Text};
    let rows = profiles.iter().map(|profile| {
        [
            profile.title.clone(),
            time_text::local_second(start(profile)),
            seconds(profile).map_or("running".to_owned(), |seconds| format!("{seconds:.2} s")),
            held(profile).to_owned(),
        ]
    });
    table::print([Text("TITLE"), Number("START"), Number("LENGTH"), Text("HELD")], rows)
}

/// The field names are a stable interface.
fn to_json(profile: &Profile) -> Value {
    json!({
        "title": profile.title,
        "start_time": time_text::rfc3339(start(profile)),
        "end_time": profile.end_time.map(wire::time).map(time_text::rfc3339),
        "seconds": seconds(profile),
        "held": held(profile),
    })
}
