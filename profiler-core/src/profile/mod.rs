//! The one model that every source produces and every analysis reads: a stream of [`Chunk`]s.

mod annotations;
mod category;
mod category_of_stack;
mod chunk;
pub(crate) mod code_name;
mod frame;
mod frame_table;
mod native_name;
mod page;
mod process;
mod redact;
mod time;
mod whole;

pub use annotations::{Annotations, Deopts, Extent, Marker};
pub use category::Category;
pub use chunk::{
    Chunk, ChunkBuilder, ChunkError, MAX_DEPTH, MAX_STACK_ENTRIES, Sample, Thread, ThreadId,
    ends_to_keep,
};
pub use frame::{Frame, FrameKind, Position, Tier};
pub use frame_table::{FrameId, FrameTable};
pub use page::{Nameless, origin_of};
pub use process::Process;
pub use redact::Redactor;
pub use time::UnixNs;
pub use whole::{Profile, ProfileError, StackId, Tick};
