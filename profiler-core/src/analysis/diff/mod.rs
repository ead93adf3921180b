//! Compares the rows of two sides, and says which changed by more than noise.

mod gate;
mod matching;
mod noise;
mod outlier;
mod side;
mod speed;

pub use gate::{Doubt, Verdict};
pub use matching::{stable_frame, without_port};
pub use outlier::Outlier;
pub use side::Side;

use super::{Count, top::Subject};
use crate::profile::Frame;
use matching::Match;
use noise::Estimate;
use speed::Ratios;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance that like sides show any change at all.
const FALSE_ALARMS: f64 = 0.05;
/// A row with fewer samples on both sides together can't show a change, and is not tested.
const FEWEST_SAMPLES: f64 = 10.0;
/// What the allowance for the spread of runs is worth, beside the runs themselves.
const PRIOR_FREEDOM: f64 = 10.0;
const FREEDOM_OF_ONE_RUN: f64 = 60.0;

/// Amounts are for each run or job.
#[derive(Clone, Debug)]
pub struct Change {
    /// Only a name, for a row that is not code.
    pub frame: Frame,
    /// How many functions it adds up, as they could not be told apart.
    pub functions: usize,
    /// On each side, the largest of the rows that it adds up.
    pub subjects: [Option<Subject>; 2],
    pub before: f64,
    pub after: f64,
    /// Of `after - before`.
    pub interval: [f64; 2],
    /// The part of the change that the machine's speed can't explain.
    pub own_change: f64,
}

impl Change {
    pub fn growth(&self) -> f64 {
        self.after - self.before
    }

    pub fn is_beyond_noise(&self) -> bool {
        self.interval[0] > 0.0 || self.interval[1] < 0.0
    }
}

pub struct Comparison {
    /// Otherwise amounts are samples, since the sources have no times.
    pub is_in_seconds: bool,
    /// The largest first.
    pub regressions: Vec<Change>,
    pub improvements: Vec<Change>,
    /// The row that seems to have grown most, within noise or not.
    most_grown: Option<Change>,
    pub total: Change,
    pub has_several_runs: bool,
    /// With one run a side, the ratio that most rows share, if it is not 1.
    pub common_factor: Option<f64>,
    /// The least share of the total whose doubling would show.
    resolution: f64,
    /// The most that the total may have grown, by how much runs differ.
    most_growth_of_total: f64,
}

fn critical_value(tests: usize, freedom: f64) -> f64 {
    let tail = FALSE_ALARMS / 2.0 / tests.max(1) as f64;
    StudentsT::new(0.0, 1.0, freedom)
        .map_or(f64::INFINITY, |distribution| distribution.inverse_cdf(1.0 - tail))
}

/// The interval holds whether or not all rows changed by `factor` for another cause.
fn change(
    Match { frame, functions, subjects }: Match,
    [before, after]: [Estimate; 2],
    factor: f64,
    critical: f64,
) -> Change {
    let [plain, scaled] = [1.0, factor].map(|factor| {
        (
            after.mean - factor * before.mean,
            critical * (after.variance + factor.powi(2) * before.variance).sqrt(),
        )
    });
    let interval = [
        (plain.0 - plain.1).min(scaled.0 - scaled.1),
        (plain.0 + plain.1).max(scaled.0 + scaled.1),
    ];
    let own_change = if plain.0.abs() < scaled.0.abs() { plain.0 } else { scaled.0 };
    Change {
        frame,
        functions,
        subjects,
        before: before.mean,
        after: after.mean,
        interval,
        own_change,
    }
}

impl Comparison {
    /// Each side must have samples.
    pub fn of(sides: [&Side; 2]) -> Self {
        let is_in_seconds = sides.iter().all(|side| side.all.cpu_ns > 0);
        let amount = |count: Count| count.amount(is_in_seconds);
        let (matches, rows) = matching::match_rows(sides);
        let [before, after] = [0, 1].map(|side| {
            noise::estimate(sides[side], &rows[side], matches.len(), |count| {
                amount(count) / sides[side].divisor
            })
        });
        let mut rows = Vec::from_iter(before.into_iter().zip(after).map(<[Estimate; 2]>::from));
        let total = rows.pop().unwrap_or_default();

        let has_several_runs = sides.iter().all(|side| side.runs > 1);
        let freedom = match sides.map(Side::unit_count) {
            [1, 1] => FREEDOM_OF_ONE_RUN,
            [one, other] => PRIOR_FREEDOM + (one + other).saturating_sub(2) as f64,
        };
        let is_tested =
            |[before, after]: &[Estimate; 2]| before.samples + after.samples >= FEWEST_SAMPLES;
        let critical = critical_value(rows.iter().filter(|row| is_tested(row)).count(), freedom);
        let ratios = if has_several_runs { Ratios::default() } else { Ratios::of(&rows) };
        let tested = matches.into_iter().zip(rows).filter(|(_, row)| is_tested(row));
        let changes =
            tested.map(|(found, row)| change(found, row, ratios.factor_for(&row), critical));
        let mut changes = Vec::from_iter(changes);
        let most_grown =
            changes.iter().max_by(|one, other| one.growth().total_cmp(&other.growth()));
        let most_grown = most_grown.cloned();
        changes.retain(Change::is_beyond_noise);
        changes.sort_by(|one, other| other.growth().abs().total_cmp(&one.growth().abs()));
        let (regressions, improvements) =
            changes.into_iter().partition(|change| change.after > change.before);

        let [before, after] = total.map(|side| side.samples);
        let spread = (total[0].variance_between_runs + total[1].variance_between_runs).sqrt();
        Self {
            is_in_seconds,
            regressions,
            improvements,
            most_grown,
            most_growth_of_total: total[1].mean - total[0].mean
                + critical_value(1, freedom) * spread,
            total: change(Match::default(), total, 1.0, critical_value(1, freedom)),
            has_several_runs,
            common_factor: Some(ratios.common_factor())
                .filter(|factor| (factor - 1.0).abs() >= 0.05),
            resolution: critical.powi(2) * (1.0 / before + 2.0 / after),
        }
    }
}
