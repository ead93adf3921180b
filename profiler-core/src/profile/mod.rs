//! The one model that every source produces and every analysis reads: a stream of [`Chunk`]s.

mod annotations;
mod category;
mod category_of_stack;
mod chunk;
pub(crate) mod code_name;
mod count;
mod frame;
mod frame_table;
pub mod handlers;
mod in_memory;
pub(crate) mod label;
mod native_name;
mod owner;
mod page;
mod process;
mod redact;
mod sample;
mod thread;
mod time;

pub use annotations::{Annotations, Deopts, Extent, Marker};
pub use category::Category;
pub use chunk::{Chunk, ChunkBuilder, ChunkError, MAX_DEPTH, MAX_STACK_ENTRIES, ends_to_keep};
pub use count::Count;
pub use frame::{Frame, FrameKind, Position, Tier};
pub use frame_table::{FrameId, FrameTable};
pub use in_memory::{Profile, ProfileError, ProfileSample, StackId};
pub use owner::Owner;
pub use page::{Nameless, origin_of};
pub use process::Process;
pub use redact::Redactor;
pub use sample::{Measurement, Sample, SampleKind, Task};
pub use thread::{Thread, ThreadId};
pub use time::UnixNs;
