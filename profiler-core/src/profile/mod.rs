//! The one model that every source produces and every analysis reads: a stream of [`Chunk`]s.

mod category;
mod chunk;
mod code_name;
mod frame;
mod frame_table;
mod native_name;
mod page;
mod process;
mod redact;
mod time;

pub use category::Category;
pub use chunk::{Chunk, ChunkBuilder, ChunkError, MAX_DEPTH, Sample, Thread, ThreadId};
pub use frame::{Frame, FrameKind, Position, Tier};
pub use frame_table::{FrameId, FrameTable};
pub use page::{Nameless, origin_of};
pub use process::Process;
pub use redact::Redactor;
pub use time::UnixNs;
