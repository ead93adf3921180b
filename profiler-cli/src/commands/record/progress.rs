//! Shows how a recording is going: a live line on a terminal, or else a line now and then.

use crate::output::note;
use indicatif::{ProgressBar, ProgressFinish};
use renderprof_core::text::counted;
use renderprof_core::text::percent;
use renderprof_daemon::pipeline::Report;
use std::time::Duration;

const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub struct Progress {
    line: ProgressBar,
    next_log: Duration,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            line: ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear),
            next_log: LOG_INTERVAL,
        }
    }

    pub fn show(&mut self, report: &Report) {
        let (elapsed, samples) = (self.line.elapsed(), &report.samples);
        let renderers =
            report.processes.iter().filter(|report| report.process.runs_pages()).count();
        let text = format!(
            "{} s: {}, {} lost, {} unnamed; processes: {}, renderers: {renderers}",
            elapsed.as_secs(),
            counted(samples.stored, "sample"),
            samples.lost,
            percent(samples.unnamed, samples.stored),
            report.processes.len(),
        );
        if !self.line.is_hidden() {
            self.line.set_message(text);
            self.line.tick();
        } else if elapsed >= self.next_log {
            note(text);
            // Ever less often, so that a long run does not flood a log.
            self.next_log = elapsed + LOG_INTERVAL.max(elapsed / 4);
        }
    }
}
