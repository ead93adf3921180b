//! The call that labels a process.

use super::{hub::Hub, profiles::unavailable, streams::blocking};
use crate::{
    event::Labelling,
    process::{
        labels::{self, LabelError},
        namespace,
    },
};
use renderprof_core::profile::Process;
use renderprof_proto as proto;
use std::{path::Path, sync::Arc};
use tokio::sync::oneshot;
use tonic::Status;

fn refusal(cause: LabelError, pid: u32) -> Status {
    match cause {
        LabelError::NoSuchProcess => Status::not_found(format!("no process has pid {pid}")),
        LabelError::TooLarge => Status::invalid_argument(cause.to_string()),
        LabelError::TooOften => Status::resource_exhausted(cause.to_string()),
    }
}

/// `caller` is the pid of a local client.
pub async fn set_labels(
    hub: &Arc<Hub>,
    proto::SetLabelsRequest { pid, labels, from_start }: proto::SetLabelsRequest,
    caller: Option<u32>,
) -> Result<proto::SetLabelsResponse, Status> {
    if labels.contains_key("") || labels.contains_key(Process::TYPE_LABEL) {
        return Err(Status::invalid_argument("a label's key can't be empty, nor process_type"));
    } else if !labels::fit(&labels) {
        return Err(refusal(LabelError::TooLarge, pid));
    }
    // It is held until the labels are stored, so that callers who give up can't pile them up.
    let place = Arc::clone(&hub.labelling).acquire_owned().await;
    let viewer = caller.unwrap_or(std::process::id());
    let host_pid = blocking(move || {
        let host_pid = namespace::host_pid(Path::new("/proc"), viewer, pid);
        host_pid.ok_or_else(|| refusal(LabelError::NoSuchProcess, pid))
    });
    let host_pid = host_pid.await?;

    let ((reply, outcome), keeper) = (oneshot::channel(), Arc::clone(&hub.keeper));
    let finish = move |outcome| {
        drop(place);
        let _ = reply.send(outcome);
    };
    let done = Box::new(move |late: Result<_, _>| match late {
        Ok(late) => keeper.add_late_labels(late, move |stored| finish(stored.map_err(unavailable))),
        Err(cause) => finish(Err(refusal(cause, pid))),
    });
    hub.controls.label(host_pid, Labelling { labels, from_start, done });
    outcome.await.map_err(|_| super::hub::stopping())??;
    Ok(proto::SetLabelsResponse { host_pid })
}
