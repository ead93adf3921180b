//! The options that the commands that sample share.

use crate::{arguments, failure};
use renderprof_core::profile::{Process, Redactor};
use renderprof_daemon::{
    capture::{self, KernelTrust},
    key,
    names::{build_cache::BuildCache, native::SymbolFolder},
    pipeline::Settings,
    process::{Policy, Scope},
};
use std::{collections::BTreeMap, env, fs, io, path::PathBuf, str::FromStr};

const MAX_LABELS: usize = 64;
const MAX_LABEL_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Frequency(pub u32);

impl FromStr for Frequency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let max = capture::max_frequency();
        let hertz = if text.eq_ignore_ascii_case("max") { Some(max) } else { text.parse().ok() };
        let in_range = hertz.filter(|hertz| (1..=max).contains(hertz));
        in_range
            .map(Self)
            .ok_or_else(|| format!("a frequency is from 1 to {max} on this host, or `max`"))
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Samples per second of each busy CPU, or `max` [default: 999 for record, 99 for daemon]
    #[arg(long, short = 'F', value_name = "HZ")]
    pub frequency: Option<Frequency>,
    /// Put a label on every process (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = arguments::label)]
    pub labels: Vec<(String, String)>,
    #[command(flatten)]
    pub kernel: Kernel,
    #[command(flatten)]
    pub naming: Naming,
}

#[derive(clap::Args)]
pub struct Kernel {
    /// Sample on a kernel whose version can deadlock, because it has the fix
    #[arg(long)]
    pub kernel_is_patched: bool,
}

impl Kernel {
    pub fn trust(&self) -> KernelTrust {
        KernelTrust { is_patched: self.kernel_is_patched }
    }
}

/// Where names come from.
#[derive(clap::Args)]
pub struct Naming {
    /// Never read V8's heap: JavaScript is then named from V8's files alone
    #[arg(long)]
    pub no_heap: bool,
    /// A folder of ELF debug files or Breakpad files, for the names of C++ functions
    #[arg(long, value_name = "DIR")]
    pub symbols: Option<PathBuf>,
    /// Where to keep what is learned about each build [default: /var/cache/renderprof for root,
    /// else ~/.cache/renderprof]
    #[arg(long, value_name = "DIR", env = "RENDERPROF_CACHE_DIR")]
    pub cache_dir: Option<PathBuf>,
    /// Keep the secrets in URLs, such as queries, tokens and home folders, and RegExp sources
    #[arg(long)]
    pub no_redact: bool,
}

impl Options {
    /// The default gives way on a host whose kernel allows less.
    pub fn frequency_or(&self, default: u32) -> u32 {
        self.frequency
            .map_or_else(|| default.min(capture::max_frequency()), |frequency| frequency.0)
    }

    pub fn settings(&self, scope: Scope) -> anyhow::Result<Settings> {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let mut labels = BTreeMap::from([(Process::HOST_LABEL.to_owned(), host)]);
        labels.extend(self.labels.iter().cloned());
        let too_long = labels.iter().any(|(key, value)| key.len() + value.len() > MAX_LABEL_BYTES);
        if self.labels.len() > MAX_LABELS || too_long {
            let message =
                format!("at most {MAX_LABELS} labels of {MAX_LABEL_BYTES} bytes each are allowed");
            return Err(failure::with_status(failure::WRONG_USAGE, message));
        }
        if labels.contains_key(Process::TYPE_LABEL) {
            return Err(failure::with_status(
                failure::WRONG_USAGE,
                "the label process_type can't be set",
            ));
        }
        Ok(Settings {
            policy: Policy { labels, ..Policy::of(scope) },
            ..self.naming.settings(scope)?
        })
    }
}

impl Naming {
    pub fn settings(&self, scope: Scope) -> anyhow::Result<Settings> {
        let index = |folder: &PathBuf| {
            fs::canonicalize(folder).and_then(|folder| SymbolFolder::index(&folder)).map_err(
                |cause| {
                    let message =
                        format!("cannot use the symbols in {}: {cause}", folder.display());
                    failure::with_status(failure::WRONG_USAGE, message)
                },
            )
        };
        Ok(Settings {
            policy: Policy::of(scope),
            running_labels: Vec::new(),
            redactor: redactor(self.no_redact)?,
            reads_heap: !self.no_heap,
            symbols: self.symbols.as_ref().map(index).transpose()?.unwrap_or_default(),
            cache: BuildCache { folder: self.cache_dir.clone().or_else(usual_cache) },
        })
    }
}

pub fn usual_cache() -> Option<PathBuf> {
    own_folder("/var/cache", "XDG_CACHE_HOME", ".cache")
}

pub fn redactor(no_redact: bool) -> io::Result<Redactor> {
    Ok(if no_redact { Redactor::keep_everything() } else { Redactor::with_key(key::random()?) })
}

/// Under sudo, `HOME` may be another user's.
pub fn own_folder(for_root: &str, variable: &str, under_home: &str) -> Option<PathBuf> {
    let base: PathBuf = match env::var_os(variable).filter(|folder| !folder.is_empty()) {
        _ if rustix::process::geteuid().is_root() => for_root.into(),
        Some(folder) => folder.into(),
        None => env::home_dir()?.join(under_home),
    };
    Some(base.join("renderprof"))
}
