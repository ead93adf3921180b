//! The call that labels a process.

use super::{connection::LocalCaller, hub::Hub, profiles::unavailable, streams::blocking};
use crate::{
    event::Labelling,
    process::{
        ProcDir, SharedHost,
        labels::{self, LabelError},
        namespace,
    },
};
use renderprof_core::profile::Process;
use renderprof_proto as proto;
use std::sync::Arc;
use tokio::sync::oneshot;
use tonic::{Code, Status};

fn refusal(cause: LabelError, pid: u32) -> Status {
    match cause {
        LabelError::NoSuchProcess => Status::not_found(format!("no process has pid {pid}")),
        LabelError::TooLarge => Status::invalid_argument(cause.to_string()),
        LabelError::TooOften => Status::resource_exhausted(cause.to_string()),
    }
}

/// Of the processes that the caller can see, root owns all, and any other user those that it may signal.
fn is_its_own(caller: LocalCaller, host: &SharedHost, host_pid: u32) -> bool {
    let status = ProcDir::new(host, host_pid).status();
    caller.uid == 0 || status.is_some_and(|status| [status.ruid, status.suid].contains(&caller.uid))
}

pub async fn set_labels(
    hub: &Arc<Hub>,
    proto::SetLabelsRequest { pid, labels, from_start, without_waiting }: proto::SetLabelsRequest,
    caller: Option<LocalCaller>,
) -> Result<proto::SetLabelsResponse, Status> {
    if labels.contains_key("") || labels.contains_key(Process::TYPE_LABEL) {
        return Err(Status::invalid_argument("a label's key can't be empty, nor process_type"));
    } else if !labels::fit(&labels) {
        return Err(refusal(LabelError::TooLarge, pid));
    }
    let confined = caller.filter(|caller| caller.may_only_label);
    // A job must not charge its time to another host, user or pod.
    if let Some(key) =
        Process::USUAL_LABELS.iter().find(|key| confined.is_some() && labels.contains_key(**key))
    {
        return Err(Status::permission_denied(format!(
            "the daemon sets the label {key} itself, and this socket can't change it"
        )));
    }
    // It is held until the labels are stored, so that callers who give up can't pile them up.
    let place = Arc::clone(&hub.labelling).acquire_owned().await;
    let viewer = caller.map_or(std::process::id(), |caller| caller.pid);
    let host = Arc::clone(&hub.host);
    let host_pid = blocking(move || {
        let host_pid = namespace::host_pid(&host, viewer, pid);
        let host_pid = host_pid.ok_or_else(|| refusal(LabelError::NoSuchProcess, pid))?;
        match confined.is_none_or(|caller| is_its_own(caller, &host, host_pid)) {
            true => Ok(host_pid),
            false => Err(Status::permission_denied(format!(
                "process {pid} is another user's, and this socket labels only the caller's own"
            ))),
        }
    });
    let host_pid = host_pid.await?;

    let ((reply, outcome), writer) = (oneshot::channel(), Arc::clone(&hub.writer));
    let finish = move |outcome: Result<(), Status>| {
        drop(place);
        // A renderer may end at any time.
        if let Err(Err(refusal)) = reply.send(outcome)
            && refusal.code() != Code::NotFound
        {
            tracing::warn!("process {host_pid} did not get its labels: {}", refusal.message());
        }
    };
    let done = Box::new(move |late: Result<_, _>| match late {
        Ok(late) => writer.add_late_labels(late, move |stored| finish(stored.map_err(unavailable))),
        Err(cause) => finish(Err(refusal(cause, pid))),
    });
    hub.controls.label(host_pid, Labelling { labels, from_start, done });
    if !without_waiting {
        outcome.await.map_err(|_| super::hub::stopping())??;
    }
    Ok(proto::SetLabelsResponse { host_pid: if confined.is_some() { 0 } else { host_pid } })
}
