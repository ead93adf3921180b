//! Code generated from `renderprof/v1/profiler.proto`, and in [`wire`] the conversion of its messages.
//!
//! Internal to renderprof: the `.proto` file is the stable interface, and this crate is not.

pub mod wire;

pub use prost_types::{Duration, Timestamp};

tonic::include_proto!("renderprof.v1");

/// For the reflection service.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
