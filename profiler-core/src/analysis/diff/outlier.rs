//! A job that is far longer than the others, as one that hung is. It is no change that all jobs
//! share, so no row shows it, and it widens the intervals.

use super::side::{Counts, Side};
use crate::analysis::Count;

/// Fewer have no usual length.
const FEWEST_JOBS: usize = 4;
const TIMES_THE_MEDIAN: f64 = 3.0;
/// A long job among very many sways nothing.
const SHARE_OF_ITS_SIDE: f64 = 0.2;

pub struct Outlier {
    pub job: String,
    pub times_the_median: f64,
    /// The name of the row that has the most of its time.
    pub row: String,
}

impl Side {
    /// The longest job, if it sways the comparison.
    pub fn outlier(&self) -> Option<Outlier> {
        let time = |count: &Count| count.amount(self.all.cpu_ns > 0);
        let length = |rows: &Counts| rows.values().map(time).sum::<f64>();
        let mut jobs =
            Vec::from_iter(self.units.iter().map(|((_, job), rows)| (length(rows), job, rows)));
        jobs.sort_by(|one, other| one.0.total_cmp(&other.0));
        let &(longest, job, rows) = jobs.last().filter(|_| jobs.len() >= FEWEST_JOBS)?;
        let times_the_median = longest / jobs[(jobs.len() - 1) / 2].0;
        let sways = longest >= SHARE_OF_ITS_SIDE * time(&self.all);
        (sways && times_the_median >= TIMES_THE_MEDIAN).then_some(())?;
        let (index, _) = rows.iter().max_by_key(|(index, count)| (**count, **index))?;
        let (subject, tally) = self.rows().nth(*index)?;
        Some(Outlier { job: job.clone(), times_the_median, row: subject.name(tally) })
    }
}
