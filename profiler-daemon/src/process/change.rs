//! What can happen to a process.

use super::{
    Mapping,
    labels::{LabelError, Labels},
};
use renderprof_core::store::ledger::LateLabel;
use renderprof_ebpf::Notice;

pub enum Change {
    Forked {
        parent: u32,
    },
    Executed,
    Mapped(Box<Mapping>),
    /// The main thread ended.
    Exited,
    /// From the sampler.
    Noticed(Box<Notice>),
    /// Not from the kernel, but it must come after the fork that made the process.
    Labelled(Box<Labelling>),
}

pub struct Labelling {
    pub labels: Labels,
    pub from_start: bool,
    /// Gets the labels that are owed to samples which are already sealed.
    pub done: Box<dyn FnOnce(Result<Vec<LateLabel>, LabelError>) + Send>,
}
