//! What every source of names is asked, and how it answers.

use super::{
    heap::{Place, ScriptFrames},
    v8_files::LoggedCode,
};
use crate::{clock::MonotonicNs, event::FunctionRef, process::Life};
use renderprof_core::profile::{Frame, Redactor};

/// One frame of a sampled stack.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub life: &'a Life,
    pub tid: u32,
    /// Generated code may have been replaced since.
    pub time: MonotonicNs,
    /// For a caller, that of its call's last byte. Zero if the walk could not find it.
    pub address: u64,
    /// The JavaScript function that the frame belongs to, and where that was running.
    pub function: Option<(FunctionRef, Place)>,
}

pub enum Name<'a> {
    Frame(Frame),
    /// Its name is still to be parsed, which is done once for all of its addresses.
    Logged(&'a LoggedCode),
    /// A function, and those that are inlined in it there.
    Script(ScriptFrames),
}

pub trait NameSource {
    /// `None` if this source does not know the site, or can't be sure of it.
    fn name(&mut self, site: &Site<'_>, redactor: &Redactor) -> Option<Name<'_>>;
}
