//! Whether a comparison shows a regression, shows that there is none, or shows neither.

use super::{Change, Comparison, Side};
use std::ops::Range;

/// Lost samples may be this part of the limit, since they can't say whose they were.
const LOSS_WITHIN_LIMIT: f64 = 0.2;
/// Where the limit is zero, what must at least be detectable.
const LIMIT_FOR_EVIDENCE: f64 = 0.05;
/// Counts with no unit whose ratio is outside this have different ones. Growth fails in either case.
const LIKELY_RATIOS: Range<f64> = 0.1..1000.0;
const THE_TOTAL: &str = "the total";

/// Shares are of the earlier total.
pub enum Verdict {
    Pass,
    Regression { name: String, share: f64 },
    Unknown(Doubt),
}

/// Each says what a verdict needs.
#[derive(Debug, thiserror::Error)]
pub enum Doubt {
    #[error(
        "{side} has lost {:.1}% of its samples, which could hide or feign a change: record it \
         again, at a lower rate or on a quieter host", 100.0 * .share
    )]
    LostSamples { side: &'static str, share: f64 },
    #[error(
        "the sides count in different units, such as nanoseconds and samples: make both with the \
         same tool and options"
    )]
    DifferentUnits,
    #[error(
        "there are too few samples to detect a change of {:.1}%: record {times:.1} times as many{}",
        100.0 * .limit, note_on_counts(.period_ns)
    )]
    TooFewSamples { limit: f64, times: f64, period_ns: Option<u64> },
    #[error(
        "{name} seems to have grown by {:.1}% of the earlier total, but that is within noise: it has \
         too few samples, or differs too much between runs or jobs; record longer, or more runs", 100.0 * .share
    )]
    WithinNoise { name: String, share: f64 },
    #[error(
        "the total grew by {:.1}%, and one run a side can't tell that from a slower machine: \
         compare folders of several runs", 100.0 * .share
    )]
    OneRun { share: f64 },
    #[error(
        "the runs differ so much that the total may have grown by {:.1}%: record more runs, or use \
         a quieter machine", 100.0 * .share
    )]
    UnsteadyRuns { share: f64 },
}

fn note_on_counts(period_ns: &Option<u64>) -> String {
    let note = |ns| format!("; every count is a multiple of {ns}, which is taken for one sample");
    period_ns.map(note).unwrap_or_default()
}

impl Comparison {
    /// `limit` is a share of the earlier total, and `lost` has each side's lost samples.
    pub fn verdict(&self, sides: [&Side; 2], lost: [u64; 2], limit: f64) -> Verdict {
        let detectable = if limit > 0.0 { limit } else { LIMIT_FOR_EVIDENCE };
        if let Some(doubt) = self.unfit_sides(sides, lost, detectable) {
            return Verdict::Unknown(doubt);
        }
        let total = Some(&self.total).filter(|it| self.has_several_runs && it.is_beyond_noise());
        let mut regressions = self.regressions.iter().chain(total);
        match regressions.find(|change| self.share(change.own_change) > limit) {
            Some(change) => Verdict::Regression {
                name: self.name(change),
                share: self.share(change.own_change),
            },
            None => {
                self.lack_of_evidence(sides, detectable).map_or(Verdict::Pass, Verdict::Unknown)
            }
        }
    }

    /// Why no change that it shows can be trusted, whatever the limit.
    pub fn unfitness(&self, sides: [&Side; 2], lost: [u64; 2]) -> Option<Doubt> {
        self.unfit_sides(sides, lost, LIMIT_FOR_EVIDENCE)
    }

    fn share(&self, amount: f64) -> f64 {
        amount / self.total.before
    }

    fn name(&self, change: &Change) -> String {
        if std::ptr::eq(change, &self.total) { THE_TOTAL } else { change.frame.row_name() }.into()
    }

    fn unfit_sides(&self, sides: [&Side; 2], lost: [u64; 2], limit: f64) -> Option<Doubt> {
        let [before, after] = sides.map(|it| (it.all.cpu_ns > 0, it.period_in_counts().is_some()));
        let ratio = self.total.after / self.total.before;
        let is_unlikely = !LIKELY_RATIOS.contains(&ratio);
        if before != after || !self.is_in_seconds && is_unlikely {
            return Some(Doubt::DifferentUnits);
        }
        ["before", "after"].into_iter().zip(sides).zip(lost).find_map(|((name, side), lost)| {
            let share = lost as f64 / (lost as f64 + side.all.samples as f64);
            (share > LOSS_WITHIN_LIMIT * limit).then_some(Doubt::LostSamples { side: name, share })
        })
    }

    fn lack_of_evidence(&self, sides: [&Side; 2], limit: f64) -> Option<Doubt> {
        let is_over = |change: &&Change| self.share(change.growth()) > limit;
        let grown = Some(&self.total).filter(is_over);
        let resolution = self.resolution / sides[0].share_at_work().min(sides[1].share_at_work());
        if resolution > limit {
            let times = (10.0 * resolution / limit).ceil() / 10.0;
            Some(Doubt::TooFewSamples { limit, times, period_ns: sides[0].period_in_counts() })
        } else if let Some(total) =
            grown.filter(|it| !self.has_several_runs && it.is_beyond_noise())
        {
            Some(Doubt::OneRun { share: self.share(total.growth()) })
        } else if let Some(change) = self.most_grown.as_ref().filter(is_over).or(grown) {
            Some(Doubt::WithinNoise { name: self.name(change), share: self.share(change.growth()) })
        } else {
            let share = self.share(self.most_growth_of_total);
            (self.has_several_runs && share > limit).then_some(Doubt::UnsteadyRuns { share })
        }
    }
}
