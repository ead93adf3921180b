//! Writes a source as a file for another tool.

use super::file;
use renderprof_core::{
    format::{cpuprofile, firefox, flame, folded, otlp, pprof},
    profile::Profile,
    store::Writer,
};
use renderprof_query::export::Shape;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For `go tool pprof`, Pyroscope and Parca; gzipped
    Pprof,
    /// For OpenTelemetry: one ExportProfilesServiceRequest of OTLP 1.10.0, as protobuf
    Otlp,
    /// For DevTools, VS Code and speedscope; one thread
    Cpuprofile,
    /// For the Firefox Profiler
    Firefox,
    /// For flame graph tools
    Folded,
    /// A flame graph
    Svg,
    /// The web view, as one file that needs no network
    Html,
    /// renderprof's own recording
    Rprof,
}

impl Format {
    pub fn shape(self) -> Shape {
        Shape {
            has_times: !matches!(self, Self::Pprof | Self::Folded | Self::Svg),
            has_one_thread: self == Self::Cpuprofile,
            max_depth: if self == Self::Svg { flame::MAX_DEPTH } else { usize::MAX },
        }
    }
}

pub fn write(profile: &Profile, format: Format, path: &Path) -> anyhow::Result<()> {
    match format {
        Format::Pprof => file::write(path, |output| pprof::write(profile, output)),
        Format::Otlp => file::write(path, |output| otlp::write(profile, output)),
        Format::Cpuprofile => file::write(path, |output| cpuprofile::write(profile, output)),
        Format::Firefox => file::write(path, |output| firefox::write(profile, output)),
        Format::Folded => file::write(path, |output| folded::write(profile, output)),
        Format::Svg => file::write(path, |output| flame::write(profile, output)),
        Format::Html => anyhow::bail!("a report is made from its source"),
        Format::Rprof => file::make(path, |file| {
            let (mut writer, mut outcome) = (Writer::create(file.path())?, Ok(0));
            writer.set_meta("writer", file::WRITER)?;
            profile.chunks(profile.frames(), &mut |chunk| {
                if outcome.is_ok() {
                    outcome = writer.append(&chunk);
                }
            });
            Ok(outcome.and_then(|_| writer.finish(&profile.annotations))?)
        }),
    }
}
