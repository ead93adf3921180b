//! Firefox's profiles: the Gecko format, which the browser writes, and the processed one, which the
//! Firefox Profiler and samply save. Their times are in milliseconds after `meta.startTime`.

mod document;
mod frames;
mod markers;
mod sections;
mod table;
mod write;

pub(super) use document::Document;
pub use write::write;

use crate::profile::{Category, UnixNs};

const MILLISECOND: i64 = 1_000_000;

/// Each with the name and the colour that it has in the Firefox Profiler. The first is its default.
const CATEGORIES: [(Category, &str, &str); Category::ALL.len()] = [
    (Category::Other, "Other", "grey"),
    (Category::Javascript, "JavaScript", "yellow"),
    (Category::Wasm, "Wasm", "magenta"),
    (Category::Regexp, "RegExp", "lightred"),
    (Category::Gc, "GC / CC", "orange"),
    (Category::Compile, "Compile", "red"),
    (Category::Runtime, "Runtime", "brown"),
    (Category::Dom, "DOM", "blue"),
    (Category::Style, "Style", "lightblue"),
    (Category::Layout, "Layout", "purple"),
    (Category::Paint, "Graphics", "green"),
    (Category::Unknown, "Unknown", "grey"),
    (Category::Print, "Print", "darkgray"),
    (Category::Network, "Network", "lightblue"),
    (Category::Gpu, "GPU", "lightgreen"),
    (Category::Ipc, "IPC", "lightgreen"),
    (Category::Startup, "Startup", "darkgray"),
];

fn time_after(start: UnixNs, milliseconds: f64) -> UnixNs {
    UnixNs(start.0.saturating_add(UnixNs::from_fraction(milliseconds, MILLISECOND).0))
}
