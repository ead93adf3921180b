//! What is worked out from samples. Most analyses take chunks one by one, so their memory
//! grows with the answer and not with the input.

pub mod aligned;
pub mod diff;
mod memo;
pub mod processes;
pub mod rollup;
mod selection;
pub mod series;
pub mod stalls;
pub mod top;
mod totals;
pub mod tree;

pub use crate::profile::Count;
pub use memo::FrameMemo;
pub use selection::Selection;
pub use totals::Totals;
