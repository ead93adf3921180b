//! How far each row's amount might differ in another run of the same thing. See `docs/diff.md`.

use super::side::{Counts, Side};
use crate::analysis::Count;
use rustc_hash::FxHashMap;

/// A run's own samples don't show how runs differ, as in what V8 chooses to inline. So each run is
/// also allowed these shares of the row, and of all its time.
const ROW_SPREAD: f64 = 0.03;
const TOTAL_SPREAD: f64 = 0.0015;
/// For samples whose order is lost, the factor by which their correlation widens the variance.
const USUAL_CORRELATION: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// For each run or job.
    pub mean: f64,
    /// Of that mean.
    pub variance: f64,
    /// The same, by the differences between runs or jobs alone.
    pub variance_between_runs: f64,
    /// How many there really were, in all.
    pub samples: f64,
}

fn by_match(counts: &Counts, rows: &[usize], total_row: usize) -> Counts {
    let mut merged = FxHashMap::<usize, Count>::default();
    for (row, count) in counts {
        [rows[*row], total_row]
            .into_iter()
            .for_each(|row| *merged.entry(row).or_default() += *count);
    }
    merged
}

/// `rows` has the match of each of the side's rows. The result has one more, for the total.
pub fn estimate(
    side: &Side,
    rows: &[usize],
    matches: usize,
    amount: impl Fn(Count) -> f64,
) -> Vec<Estimate> {
    // For each: its amount, the squares of that in each unit, its samples, and the squares of their
    // steps from block to block.
    let mut sums = vec![[0.0; 4]; matches + 1];
    for (row, count) in side.units.values().flat_map(|unit| by_match(unit, rows, matches)) {
        let [sum, squares, samples, _] = &mut sums[row];
        (*sum, *squares) = (*sum + amount(count), *squares + amount(count).powi(2));
        *samples += count.samples as f64 / side.count_of_a_sample();
    }
    // Steps, unlike deviations from the mean, take a workload's long phases for no noise. The last block is not full.
    let blocks = Vec::from_iter(
        side.blocks.iter().rev().skip(1).map(|block| by_match(block, rows, matches)),
    );
    for [one, other] in blocks.array_windows() {
        let samples =
            |block: &Counts, row| block.get(row).map_or(0.0, |count| count.samples as f64);
        for row in one.keys().chain(other.keys().filter(|row| !one.contains_key(row))) {
            sums[*row][3] += (samples(one, row) - samples(other, row)).powi(2);
        }
    }

    let (units, runs) = (side.unit_count() as f64, side.runs as f64);
    let total = sums[matches][0] / units;
    let estimates = sums.into_iter().map(|[sum, squares, samples, steps]| {
        let mean = sum / units;
        let correlation =
            if side.is_in_order { (steps / 2.0 / samples).max(1.0) } else { USUAL_CORRELATION };
        // A row with no sample might have had one.
        let of_sampling = match samples {
            0.0 => (amount(side.all) * side.count_of_a_sample() / side.all.samples as f64 / units)
                .powi(2),
            _ => mean.powi(2) * correlation / samples,
        };
        let between_units =
            if units > 1.0 { (squares - sum * mean) / (units - 1.0) / units } else { 0.0 };
        let of_runs = ((ROW_SPREAD * mean).powi(2) + (TOTAL_SPREAD * total).powi(2)) / runs;
        let variance = match side.runs {
            1 => of_sampling.max(between_units) + of_runs,
            _ => (of_sampling + of_runs).max(between_units),
        };
        Estimate { mean, variance, variance_between_runs: between_units.max(0.0), samples }
    });
    estimates.collect()
}
