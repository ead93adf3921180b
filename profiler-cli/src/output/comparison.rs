//! A comparison, as tables or as JSON.

use crate::output::{
    self, ranking,
    table::{self, Column},
};
use renderprof_core::{
    analysis::diff::{Change, Comparison},
    text::counted,
};
use renderprof_query::compare::{Answer, ReadSide};
use serde_json::{Value, json};
use std::io;

/// The largest amount sets the precision. A small one gets more, so that it does not read as zero.
fn time_text(seconds: f64, largest: f64) -> String {
    let is_below = |limit: f64| seconds > 0.0 && seconds < limit;
    if largest < 0.1 || is_below(0.001) {
        format!("{:.2} ms", 1e3 * seconds)
    } else if largest < 10.0 || is_below(0.01) {
        format!("{:.0} ms", 1e3 * seconds)
    } else {
        format!("{seconds:.2} s")
    }
}

pub fn print(Answer { comparison, sides, is_per_job, has_rates, .. }: &Answer) -> io::Result<()> {
    let Comparison { total, regressions, improvements, .. } = comparison;
    let amount = |amount: f64| match comparison.is_in_seconds {
        true => time_text(amount, total.before.max(total.after)),
        false => format!("{amount:.0}"),
    };
    let signed =
        |change: f64| format!("{}{}", if change < 0.0 { '-' } else { '+' }, amount(change.abs()));
    let interval = |change: &Change| {
        format!("{} to {}", signed(change.interval[0]), signed(change.interval[1]))
    };
    let ratio = |change: &Change| match change.before {
        0.0 => "new".to_owned(),
        before => format!("{:+.0}%", 100.0 * (change.after / before - 1.0)),
    };
    let unit = if *is_per_job { "job" } else { "run" };
    for (name, mean, ReadSide { side, .. }) in
        [("before", total.before, &sides[0]), ("after", total.after, &sides[1])]
    {
        let what = if comparison.is_in_seconds { "of CPU" } else { "samples" };
        let each = if side.unit_count() > 1 {
            format!(" for each of {} {unit}s", side.unit_count())
        } else {
            String::new()
        };
        let each = if *has_rates { " a second" } else { &each };
        output::print(format!(
            "{name:7} {} {what}{each}, from {}",
            amount(mean),
            counted(side.all.samples, "sample")
        ))?;
    }
    let noise = if total.is_beyond_noise() { "" } else { ", within noise" };
    output::print(format!("total   {} ({}){noise}", ratio(total), interval(total)))?;

    for (title, changes) in [("SLOWER", regressions), ("FASTER", improvements)]
        .into_iter()
        .filter(|(_, changes)| !changes.is_empty())
    {
        let rows = changes.iter().map(|change| {
            let Change { frame, before, after, functions, .. } = change;
            let others =
                if *functions > 1 { format!(" and {} more", functions - 1) } else { String::new() };
            let name = frame.row_name().to_owned() + &others;
            [
                signed(after - before),
                ratio(change),
                interval(change),
                amount(*before),
                amount(*after),
                name,
                ranking::place(frame),
            ]
        });
        use Column::{Location, Number, Text};
        output::print("")?;
        table::print(
            [
                Number(title),
                Number("BY"),
                Number("INTERVAL"),
                Number("BEFORE"),
                Number("AFTER"),
                Text("NAME"),
                Location("WHERE"),
            ],
            rows,
        )?;
    }
    if regressions.is_empty() && improvements.is_empty() {
        output::print("no row changed by more than noise")?;
    }
    Ok(())
}

/// The field names are a stable interface.
pub fn to_json(whole: &Answer) -> Value {
    let Answer { comparison, sides, is_per_job, has_rates, coverage } = whole;
    let known = |number: u32| Some(number).filter(|number| *number > 0);
    let row = |Change { frame, functions, before, after, interval, .. }: &Change| {
        json!({
            "name": frame.row_name(),
            "url": frame.url,
            "line": known(frame.line),
            "column": known(frame.column),
            "functions": functions,
            "before": before,
            "after": after,
            "change": after - before,
            "interval": interval,
        })
    };
    let [before, after] = sides.each_ref().map(|ReadSide { side, lost, coverage, .. }| {
        let jobs = is_per_job.then(|| side.unit_count());
        json!({"runs": side.runs, "jobs": jobs, "samples": side.all.samples, "lost": lost, "gaps": output::gaps_json(&coverage.gaps), "damaged": coverage.is_damaged})
    });
    let total = &comparison.total;
    let mut answer = json!({
        "regressions": comparison.regressions.iter().map(row).collect::<Value>(),
        "improvements": comparison.improvements.iter().map(row).collect::<Value>(),
        "unit": if comparison.is_in_seconds { "cpu_seconds" } else { "samples" },
        "per_second": has_rates,
        "refusal": whole.refusal(),
        "total": {"before": total.before, "after": total.after, "change": total.after - total.before, "interval": total.interval},
        "common_factor": comparison.common_factor,
        "before": before,
        "after": after,
    });
    output::partial_json(coverage).into_iter().for_each(|(name, value)| answer[name] = value);
    answer
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_small_time_beside_a_large_one_does_not_read_as_zero() {
        for (seconds, largest, text) in [
            (0.0123, 0.09, "12.30 ms"),
            (1.2341, 9.0, "1234 ms"),
            (1.2341, 11.0, "1.23 s"),
            (0.04, 11.0, "0.04 s"),
            (0.004, 11.0, "4 ms"),
            (0.0004, 11.0, "0.40 ms"),
            (0.0, 11.0, "0.00 s"),
        ] {
            assert_eq!(super::time_text(seconds, largest), text);
        }
    }
}
