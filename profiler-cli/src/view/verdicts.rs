//! A comparison for the page: what `diff --json` prints, and the way from each row to its two sides.

use super::json;
use crate::output::comparison;
use renderprof_query::compare::Answer;
use serde_json::{Value, json};

pub fn to_json(answer: &Answer) -> Value {
    let mut verdicts = comparison::to_json(answer);
    let lists = [
        ("regressions", &answer.comparison.regressions),
        ("improvements", &answer.comparison.improvements),
    ];
    for (name, changes) in lists {
        for (index, change) in changes.iter().enumerate() {
            verdicts[name][index]["keys"] =
                json!(change.subjects.each_ref().map(|it| it.as_ref().map(json::key)));
        }
    }
    verdicts["pages"] = json!(answer.sides.each_ref().map(|side| &side.pages));
    verdicts["notes"] = answer.coverage.notes.iter().cloned().collect();
    verdicts
}
