//! What is worked out from samples. Each analysis takes chunks one by one, so its memory
//! grows with its answer and not with its input.

mod frame_memo;
pub mod handlers;
mod owner;
pub mod rollup;
mod selection;
pub mod stalls;
pub mod top;
mod totals;
pub mod tree;

pub use selection::Selection;
pub use totals::{Count, Totals};
