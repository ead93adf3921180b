//! How much slower the machine was in one run than in the other, by what most rows say.

use super::noise::Estimate;

/// The rows that tell a change common to all have this many on each side, and there are at least three.
const SAMPLES_FOR_A_RATIO: f64 = 20.0;
const FEWEST_RATIOS: usize = 3;

/// Sorted.
#[derive(Default)]
pub struct Ratios(Vec<f64>);

fn ratio(row: &[Estimate; 2]) -> Option<f64> {
    let is_known = row.iter().all(|side| side.samples >= SAMPLES_FOR_A_RATIO && side.mean > 0.0);
    is_known.then(|| row[1].mean / row[0].mean)
}

impl Ratios {
    pub fn of(rows: &[[Estimate; 2]]) -> Self {
        let mut ratios = Vec::from_iter(rows.iter().filter_map(ratio));
        ratios.sort_unstable_by(f64::total_cmp);
        Self(ratios)
    }

    /// The median, so that no one row sets it.
    pub fn common_factor(&self) -> f64 {
        self.median_without(None)
    }

    /// Among few rows, one that has changed would pull the median along, and so hide itself.
    pub fn factor_for(&self, row: &[Estimate; 2]) -> f64 {
        self.median_without(ratio(row).map(|own| self.0.partition_point(|ratio| *ratio < own)))
    }

    fn median_without(&self, skipped: Option<usize>) -> f64 {
        if self.0.len() < FEWEST_RATIOS {
            return 1.0;
        }
        let count = self.0.len() - usize::from(skipped.is_some());
        let at = |rank| self.0[rank + usize::from(skipped.is_some_and(|skipped| skipped <= rank))];
        (at((count - 1) / 2) * at(count / 2)).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_no_say_in_its_own_factor() {
        let rows = [(1.0, 99.0), (4.0, 99.0), (9.0, 99.0), (50.0, 5.0)].map(|(after, samples)| {
            [1.0, after].map(|mean| Estimate { mean, samples, ..Estimate::default() })
        });
        let ratios = Ratios::of(&rows);
        assert_eq!(rows.map(|row| ratios.factor_for(&row)), [6.0, 3.0, 2.0, 4.0]);
        assert_eq!([ratios.common_factor(), Ratios::of(&rows[1..]).common_factor()], [4.0, 1.0]);
    }
}
