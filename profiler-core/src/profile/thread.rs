//! A profiled thread.

use super::Process;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A thread as it was for some samples: one that serves two pages is listed twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thread {
    pub process: Arc<Process>,
    pub tid: u32,
    pub name: String,
    /// An origin, or one of the [`super::Nameless`] pages. Empty outside renderers.
    pub page: String,
}

impl Thread {
    /// Stands for the page of a process that is no renderer, in rankings and in selections.
    pub const NO_PAGE: &str = "[no page]";

    pub fn page_or_its_lack(&self) -> &str {
        if self.page.is_empty() { Self::NO_PAGE } else { &self.page }
    }

    /// Files from other systems and browsers tell it only by its name.
    pub fn is_main(&self) -> bool {
        match self.process.process_type.as_str() {
            Process::SINGLE_PROCESS => self.name.starts_with("Chrome_InProcRe"),
            _ => {
                self.tid == self.process.pid
                    || ["CrRendererMain", "GeckoMain"].contains(&&*self.name)
            }
        }
    }

    /// Roughly the memory that it takes, with its process.
    pub fn bytes(&self) -> usize {
        let Process { name, process_type, labels, .. } = &*self.process;
        let labels = labels.iter().flat_map(|(key, value)| [key, value]);
        let texts = [&self.name, &self.page, name, process_type].into_iter().chain(labels);
        texts.map(|text| size_of::<String>() + text.len()).sum()
    }

    /// A file from another tool may not say which processes are renderers.
    pub fn may_run_a_page(&self) -> bool {
        self.is_main() && (self.process.runs_pages() || self.process.process_type.is_empty())
    }
}

/// An index into a chunk's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(pub u32);
