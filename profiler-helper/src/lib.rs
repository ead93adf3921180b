//! The helper: the one process of renderprof that keeps its capabilities.
//!
//! It loads the sampler, and opens the memory and the files of the processes that its [`Policy`]
//! admits. It hands out descriptors, so samples never pass through it. It has no network, and treats
//! the daemon as hostile. [`Request`] lists all that it does.
//!
//! Internal to renderprof: nothing here is stable between releases.

mod btf;
mod channel;
mod child;
mod client;
pub mod confinement;
mod pods;
mod policy;
mod process;
mod protocol;
mod sampler;
mod server;
mod v8_files;

pub use btf::Btf;
pub use channel::{Channel, MAX_MESSAGE_BYTES};
pub use child::Child;
pub use client::Helper;
pub use pods::{PodCgroup, PodNames};
pub use policy::{Admission, CHROME_MARK, Policy};
pub use process::{MappedCode, own_link};
pub use protocol::{
    FilterChange, MAX_KERNEL_ADDRESSES, ProcessId, Refusal, Request, V8File, V8FileKind,
};
pub use sampler::{clock_event, user_address_mask};
pub use server::serve;
pub use v8_files::KEPT_BYTES;
