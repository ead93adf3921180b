//! Why a sample lacks V8's names, and what would fix that.

use super::{CodeFiles, PROFILING_FLAGS};
use crate::process::Life;
use renderprof_core::profile::{Frame, FrameKind};

/// What one sample's stack shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    unnamed_code: bool,
    pub cut: bool,
    named_script: bool,
    shared_trampoline: bool,
}

impl Evidence {
    pub fn lacks_a_name(self) -> bool {
        self.unnamed_code || self.shared_trampoline
    }

    pub fn of<'a>(stack: impl Iterator<Item = &'a Frame>) -> Self {
        let mut evidence = Self::default();
        for frame in stack {
            evidence.unnamed_code |= frame.kind == FrameKind::UnnamedJit;
            evidence.cut |= frame.kind == FrameKind::Cut;
            evidence.named_script |= frame.kind == FrameKind::Javascript;
            evidence.shared_trampoline |= frame.is_shared_trampoline();
        }
        evidence
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    NoFlags,
    MisplacedNoSandbox,
    Sandboxed,
    RefusedFile,
    NoFiles,
    NoHandlers,
    SharedTrampoline,
    NoOwnFrame,
    BufferedJitdump,
    UnsureCode,
}

impl Problem {
    pub fn of(sample: Evidence, life: &Life, files: &CodeFiles) -> Option<Self> {
        let switches = &life.command_line;
        let runs_pages = life.description.as_ref().is_some_and(|process| process.runs_pages());
        if files.count() == 0 {
            // Its renderers crash as they start, so the browser is all there is to see.
            let crashes = life.is_chrome && switches.writes_code_files && !switches.no_sandbox;
            return match () {
                () if crashes && switches.misplaced_no_sandbox => Some(Self::MisplacedNoSandbox),
                () if crashes && switches.child_type.is_none() && !runs_pages => {
                    Some(Self::Sandboxed)
                }
                () if !runs_pages && !sample.lacks_a_name() => None,
                () if files.refused.is_some() => Some(Self::RefusedFile),
                () if switches.writes_code_files => sample.unnamed_code.then_some(Self::NoFiles),
                () => Some(Self::NoFlags),
            };
        }
        match () {
            () if sample.unnamed_code && files.has_map() => Some(Self::UnsureCode),
            () if sample.unnamed_code => Some(Self::BufferedJitdump),
            () if sample.named_script && !files.has_handlers() => Some(Self::NoHandlers),
            () if sample.shared_trampoline && switches.names_interpreted_frames => {
                Some(Self::NoOwnFrame)
            }
            () if sample.shared_trampoline => Some(Self::SharedTrampoline),
            () => None,
        }
    }

    pub fn code(self) -> &'static str {
        match self {
            Self::NoFlags => "no-flags",
            Self::MisplacedNoSandbox => "misplaced-no-sandbox",
            Self::Sandboxed => "sandboxed",
            Self::RefusedFile => "refused-file",
            Self::NoFiles => "no-files",
            Self::NoHandlers => "no-handlers",
            Self::SharedTrampoline => "shared-trampoline",
            Self::NoOwnFrame => "no-own-frame",
            Self::BufferedJitdump => "buffered-jitdump",
            Self::UnsureCode => "unsure-code",
        }
    }

    pub fn message(self, files: &CodeFiles) -> String {
        match (self, &files.refused) {
            (Self::RefusedFile, Some((name, refusal))) => {
                format!("{name} is not used: it {refusal}")
            }
            (Self::NoFlags, _) => format!(
                "V8 writes no names: use `record --jitdump`, or start the browser with \
                 --no-sandbox --js-flags='{PROFILING_FLAGS}' (give Node the quoted flags)"
            ),
            (Self::MisplacedNoSandbox, _) => "--no-sandbox is inside --js-flags, so renderers are \
                sandboxed and crash: pass it as a switch of its own"
                .into(),
            (Self::Sandboxed, _) => {
                "V8's profiling flags crash sandboxed renderers: add --no-sandbox".into()
            }
            (Self::NoFiles | Self::RefusedFile, _) => "the process has V8's profiling flags, but \
                was gone before its files were found, or could not create them"
                .into(),
            (Self::NoHandlers, _) => "V8 logs no bytecode handlers or builtins: remove \
                --perf-basic-prof-only-functions"
                .into(),
            (Self::SharedTrampoline, _) => "interpreted functions share one frame and so have no \
                names: add --interpreted-frames-native-stack to V8's flags"
                .into(),
            (Self::NoOwnFrame, _) => {
                "V8 gave an interpreted function no frame of its own; that is \
                normal for a few, and for all under --jitless"
                    .into()
            }
            (Self::BufferedJitdump, _) => {
                "V8's newest code is not yet in its jitdump, or was never logged: \
                add --perf-basic-prof to V8's flags"
                    .into()
            }
            (Self::UnsureCode, _) => "V8 did not log this code, or reused its address too quickly \
                to tell; with --perf-prof among V8's flags, the jitdump gives exact times"
                .into(),
        }
    }
}
