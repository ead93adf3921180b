//! Where the daemon listens.

use std::{fmt, path::PathBuf, str::FromStr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    /// `HOST:PORT`
    Tcp(String),
}

impl Default for Address {
    fn default() -> Self {
        Self::Unix("/run/renderprof/renderprof.sock".into())
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // gRPC's own tools write `unix:///run/x.sock`.
        let path = text.strip_prefix("unix://").or(text.strip_prefix("unix:"));
        let is_host = |host: &str| !host.is_empty() && !host.contains('/');
        match (path, text.rsplit_once(':')) {
            (Some(path), _) if !path.is_empty() => Ok(Self::Unix(path.into())),
            (None, Some((host, port))) if is_host(host) && port.parse::<u16>().is_ok() => {
                Ok(Self::Tcp(text.to_owned()))
            }
            _ => Err("an address is unix:PATH or HOST:PORT"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
            Self::Tcp(host_and_port) => formatter.write_str(host_and_port),
        }
    }
}
