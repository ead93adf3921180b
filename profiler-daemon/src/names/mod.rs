//! The sources of names. `pipeline::namer` asks them, for each address of a stack.
//!
//! | Module | Reads | Names |
//! |---|---|---|
//! | [`heap`] | a renderer's memory | JavaScript functions, their tiers, what they inline, and pages |
//! | [`v8_files`] | V8's perf map and jitdump | all generated code, and the line that is running |
//! | [`native`] | executables and libraries | handlers, builtins, C++ functions and their categories |
//!
//! Where several know an address, the heap goes first, and V8's files second.

pub mod build_cache;
pub mod heap;
pub mod layer;
pub mod native;
pub mod v8_files;
