//! What is read from a build of Chrome comes in layers, each of which can fail alone.

use renderprof_proto::FailedCheck;
use std::fmt::Display;

/// The names are part of the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Layer {
    Handlers,
    Categories,
    Functions,
    Inlining,
    Pages,
    Tasks,
}

/// Why a step of reading a build came to nothing. Its text says what the step found instead.
pub trait Failure: Display {
    /// The check's name, for programs.
    fn check(&self) -> &'static str;
    fn layer(&self) -> Layer;

    fn report(&self) -> FailedCheck {
        FailedCheck {
            layer: <&str>::from(self.layer()).to_owned(),
            check: self.check().to_owned(),
            message: self.to_string(),
        }
    }
}
