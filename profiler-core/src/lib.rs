//! The profile model, its analyses and its files. Portable, and needs no privileges.
//!
//! Internal to renderprof: nothing here is stable between releases.
#![forbid(unsafe_code)]

pub mod analysis;
pub mod format;
pub mod profile;
pub mod source_maps;
pub mod store;
pub mod text;
