//! Everything that needs privileges or a socket: sampling, naming frames, and serving them.
//!
//! Internal to renderprof: nothing here is stable between releases.

mod arch;
pub mod budget;
pub mod capture;
pub mod clock;
pub mod credentials;
pub mod event;
pub mod fleet;
pub mod history;
pub mod key;
pub mod names;
pub mod pipeline;
pub mod process;
pub mod profiler;
pub mod service;
pub mod supervisor;
