//! Drains the sampler, names frames, stores them and serves them. What needs privileges is asked of
//! `renderprof_helper`.
//!
//! Internal to renderprof: nothing here is stable between releases.

pub mod arch;
pub mod budget;
mod capabilities;
pub mod capture;
pub mod clock;
pub mod confinement;
pub mod credentials;
pub mod event;
pub mod fleet;
pub mod history;
pub mod key;
pub mod names;
pub mod pipeline;
pub mod process;
pub mod profiler;
mod raw_sample;
pub mod seconds;
pub mod service;
pub mod supervisor;
mod unwind;
