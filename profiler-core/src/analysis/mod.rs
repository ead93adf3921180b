//! What is worked out from samples. Each analysis takes chunks one by one, so its memory
//! grows with its answer and not with its input.

pub mod handlers;
mod selection;
pub mod top;
mod totals;

pub use selection::Selection;
pub use totals::{Count, Totals};
