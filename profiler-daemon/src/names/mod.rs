//! The sources of names. Each is a [`NameSource`], which `pipeline::namer` asks about the frames of a stack.
//!
//! | Module | Reads | Names |
//! |---|---|---|
//! | [`heap`] | a renderer's memory | JavaScript functions, their tiers, what they inline, and pages |
//! | [`v8_files`] | V8's perf map and jitdump | all generated code, and the line that is running |
//! | [`native`] | executables and libraries | handlers, builtins, C++ functions and their categories |
//! | [`kernel`] | the kernel's own symbols | its functions |
//!
//! Where several know a frame, the one that is higher in this table wins. [`tasks`] names no frames,
//! but the task that a thread runs.

pub mod build_cache;
pub mod heap;
pub mod kernel;
pub mod layer;
pub mod native;
mod source;
mod sources;
pub mod tasks;
pub mod v8_files;

pub use source::{Name, NameSource, Site};
