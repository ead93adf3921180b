//! Why a sample lacks V8's names, and what would fix that.

use super::findings::Problem;
use super::target::Target;
use crate::{
    names::{heap::Obstacle, layer::Layer, v8_files::PROFILING_FLAGS},
    process::Life,
};
use renderprof_core::profile::{Category, Frame, FrameKind, Tier};
use renderprof_helper::Refusal;
use renderprof_proto::Diagnosis;
use std::io;

/// What a frame, or one sample's stack, shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    unnamed_code: bool,
    pub cut: bool,
    named_script: bool,
    shared_trampoline: bool,
    unnamed_wasm: bool,
    wasm_by_index: bool,
    /// A function whose code was not understood.
    no_tier: bool,
    /// A function whose code may have others inlined.
    optimized: bool,
    may_be_builtin: bool,
    no_category: bool,
    past_allowance: bool,
}

impl Evidence {
    fn lacks_a_name(self) -> bool {
        self.unnamed_code || self.shared_trampoline || self.unnamed_wasm
    }

    pub fn of(frame: &Frame) -> Self {
        Self {
            unnamed_code: frame.kind == FrameKind::UnnamedJit,
            cut: frame.kind == FrameKind::Cut,
            named_script: frame.kind == FrameKind::Javascript,
            shared_trampoline: frame.is_shared_trampoline(),
            unnamed_wasm: frame.is_unnamed_wasm(),
            wasm_by_index: frame.kind == FrameKind::Wasm
                && frame.name.starts_with(Frame::WASM_BY_INDEX),
            no_tier: frame.kind == FrameKind::Javascript && frame.tier.is_none(),
            optimized: frame.tier >= Some(Tier::Maglev),
            may_be_builtin: frame.may_be_builtin(),
            no_category: frame.category == Some(Category::Unknown),
            past_allowance: frame.is_past_the_allowance(),
        }
    }

    pub fn with(self, more: Self) -> Self {
        Self {
            unnamed_code: self.unnamed_code | more.unnamed_code,
            cut: self.cut | more.cut,
            named_script: self.named_script | more.named_script,
            shared_trampoline: self.shared_trampoline | more.shared_trampoline,
            unnamed_wasm: self.unnamed_wasm | more.unnamed_wasm,
            wasm_by_index: self.wasm_by_index | more.wasm_by_index,
            no_tier: self.no_tier | more.no_tier,
            optimized: self.optimized | more.optimized,
            may_be_builtin: self.may_be_builtin | more.may_be_builtin,
            no_category: self.no_category | more.no_category,
            past_allowance: self.past_allowance | more.past_allowance,
        }
    }
}

impl Problem {
    pub fn of(sample: Evidence, life: &Life, target: &Target) -> Option<Self> {
        if sample.past_allowance {
            return Some(Self::TooManyNames);
        }
        if sample.lacks_a_name() && Self::lacks_descriptors(life, target) {
            return Some(Self::OpenFileLimit);
        }
        let of_tables = match sample {
            Evidence { may_be_builtin: true, .. } => Some(Self::NoBuiltins),
            Evidence { no_category, .. } => no_category.then_some(Self::NoCategories),
        };
        let lacks_page = sample.named_script && target.has_failed(Layer::Pages);
        let of_page = lacks_page.then_some(Self::NoPages);
        Self::of_functions(sample, life, target).or(of_tables).or(of_page)
    }

    fn of_functions(sample: Evidence, life: &Life, target: &Target) -> Option<Self> {
        let (switches, files) = (&life.command_line, &target.files);
        if let crash @ Some(_) = Self::crash(life, target) {
            return crash;
        }
        if files.count() == 0
            && life.is_chrome
            && (target.heap.is_some() || target.heap_refusal.is_some())
        {
            return Self::of_heap(sample, life, target);
        }
        match () {
            () if files.count() > 0 => Self::of_files(sample, life, target),
            () if !sample.lacks_a_name() => None,
            () if files.refused.is_some() => Some(Self::RefusedFile),
            () if switches.writes_code_files => Some(Self::NoFiles),
            // Such as the shaders of the GPU process.
            () if life.is_chrome && !life.runs_pages() => None,
            () => Some(Self::NoFlags),
        }
    }

    fn lacks_descriptors(life: &Life, target: &Target) -> bool {
        target.heap.is_none() && target.files.count() == 0 && life.dir.has_met_the_file_limit()
    }

    /// Its renderers crash as they start, so the browser is all there is to see.
    fn crash(life: &Life, target: &Target) -> Option<Self> {
        let switches = &life.command_line;
        let is_sandboxed = life.is_chrome && switches.writes_code_files && !switches.no_sandbox;
        match () {
            () if !is_sandboxed || target.files.count() > 0 => None,
            () if switches.misplaced_no_sandbox => Some(Self::MisplacedNoSandbox),
            () => (switches.child_type.is_none() && !life.runs_pages()).then_some(Self::Sandboxed),
        }
    }

    fn of_heap(sample: Evidence, life: &Life, target: &Target) -> Option<Self> {
        let Some(source) = &target.heap else {
            let is_denied = is_denied(target.heap_refusal.as_ref());
            let problem = if is_denied { Self::UnreadableMemory } else { Self::Unidentified };
            return sample.lacks_a_name().then_some(problem);
        };
        let lacks_inlining =
            (sample.no_tier || sample.optimized) && target.has_failed(Layer::Inlining);
        match source.heap.obstacle() {
            _ if sample.wasm_by_index && source.heap.wasm_names_fault().is_some() => {
                Some(Self::BadWasmNames)
            }
            _ if !sample.lacks_a_name() => lacks_inlining.then_some(Self::NoInlining),
            _ if !life.runs_pages() => None,
            _ if !sample.unnamed_code && !sample.shared_trampoline => Some(Self::UnnamedWasm),
            Some(Obstacle::OverAllowance) => Some(Self::OverAllowance),
            _ if target.has_failed(Layer::Functions) => Some(Self::UnknownLayout),
            _ => Some(Self::Unidentified),
        }
    }

    fn of_files(sample: Evidence, life: &Life, target: &Target) -> Option<Self> {
        match () {
            () if sample.unnamed_code && target.files.has_map() => Some(Self::UnsureCode),
            () if sample.unnamed_code => Some(Self::BufferedJitdump),
            () if sample.named_script && lacks_handlers(life, target) => Some(Self::NoHandlers),
            () if !sample.shared_trampoline => None,
            () if target.heap.is_some() => Some(Self::Unidentified),
            () if life.command_line.names_interpreted_frames => Some(Self::NoOwnFrame),
            () => Some(Self::SharedTrampoline),
        }
    }

    /// The faults that hold for the process, whether or not they have cost a name.
    pub fn standing(life: &Life, target: &Target) -> impl Iterator<Item = Self> {
        let source = target.heap.as_ref();
        let has_failed = |layer| life.runs_pages() && target.has_failed(layer);
        let faults = [
            (Self::RefusedFile, target.files.refused.is_some()),
            (
                Self::NoHandlers,
                life.runs_pages() && target.files.has_code() && !target.files.has_handlers(),
            ),
            (Self::UnreadableMemory, is_denied(target.heap_refusal.as_ref())),
            (Self::OpenFileLimit, Self::lacks_descriptors(life, target)),
            (Self::UnknownLayout, has_failed(Layer::Functions)),
            (
                Self::NoInlining,
                has_failed(Layer::Inlining) || source.is_some_and(|source| source.met_opaque_code),
            ),
            (Self::NoBuiltins, has_failed(Layer::Handlers)),
            (Self::NoCategories, has_failed(Layer::Categories)),
            (Self::NoPages, has_failed(Layer::Pages)),
        ];
        let faults = faults.into_iter().filter_map(|(problem, holds)| holds.then_some(problem));
        faults.chain(Self::crash(life, target))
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
            Self::UnreadableMemory => "unreadable-memory",
            Self::OpenFileLimit => "open-file-limit",
            Self::UnknownLayout => "unknown-layout",
            Self::OverAllowance => "over-allowance",
            Self::Unidentified => "unidentified",
            Self::UnnamedWasm => "unnamed-wasm",
            Self::BadWasmNames => "bad-wasm-names",
            Self::NoInlining => "no-inlining",
            Self::NoBuiltins => "no-builtins",
            Self::NoCategories => "no-categories",
            Self::NoPages => "no-pages",
            Self::TooManyNames => "too-many-names",
        }
    }

    pub fn message(self, life: &Life, target: &Target) -> String {
        let use_files = "`record --jitdump` takes names from V8's files instead";
        let report = |layer| {
            let failure = target.failures().find(|failure| failure.layer() == layer);
            let check = failure.map(|failure| format!(" (check {})", failure.check()));
            format!(
                "{}; a newer renderprof may help, and `renderprof doctor` gives what a bug report needs",
                check.unwrap_or_default()
            )
        };
        match (self, &target.files.refused) {
            (Self::RefusedFile, Some((name, refusal))) => {
                format!("{name} is not used: {}", with_fix(refusal))
            }
            (Self::UnreadableMemory, _) => "the renderer's memory can't be read: run as root, or \
                grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and check that \
                kernel.yama.ptrace_scope is below 3".into(),
            (Self::OpenFileLimit, _) => "renderprof was at its limit on open files, and could not \
                read the process: raise it with `ulimit -n`, or LimitNOFILE= in the unit".into(),
            (Self::UnknownLayout, _) => format!(
                "the layout of this build's heap is not understood, so functions have no \
                 names{}; {use_files}", report(Layer::Functions)
            ),
            (Self::OverAllowance, _) => "the page makes new code faster than its memory may be \
                read: a lower --frequency helps".into(),
            (Self::TooManyNames, _) => "the page brings more new names than history may store, so \
                further functions count as [too many names]".into(),
            (Self::Unidentified, _) => "a function was being entered, left or moved, or it or its \
                renderer was gone before it was read: that is normal for a few".into(),
            (Self::UnnamedWasm, _) => format!(
                "some wasm code is no function's, was made from asm.js, or was gone before it was \
                 read: that is normal for a few samples, and {use_files}"
            ),
            (Self::BadWasmNames, _) => {
                let fault = target.heap.as_ref().and_then(|source| source.heap.wasm_names_fault());
                format!(
                    "a wasm module's name section {}, so its functions are named by their index: \
                     build the module again",
                    fault.map(ToString::to_string).unwrap_or_default()
                )
            }
            (Self::NoInlining, _) => format!(
                "some optimized code is not understood, so its inlined functions count toward \
                 their caller, and its tier may be unknown{}", report(Layer::Inlining)
            ),
            (Self::NoCategories, _) => format!(
                "tables of this build's C++ are not found, so some of it has no name or no \
                 category{}", report(Layer::Categories)
            ),
            (Self::NoPages, _) => format!(
                "this build's contexts or frames are not understood, so some samples lack their page{}",
                report(Layer::Pages)
            ),
            (Self::NoBuiltins, _) => format!(
                "V8's builtins are not found in this build's executable, so handlers have no \
                 names and the C++ that scripts call has no category{}; {use_files}", report(Layer::Handlers)
            ),
            (Self::NoFlags, _) if life.is_chrome => format!(
                "V8 writes no names, and its heap is not read: leave out --no-heap, or start the \
                 browser with --no-sandbox --js-flags='{PROFILING_FLAGS}'"
            ),
            (Self::NoFlags, _) => format!(
                "V8 writes no names: give Node the flags {PROFILING_FLAGS}"
            ),
            (Self::MisplacedNoSandbox, _) => "--no-sandbox is inside --js-flags, so renderers are \
                sandboxed and crash: pass it as a switch of its own"
                .into(),
            (Self::Sandboxed, _) => {
                "V8's profiling flags crash sandboxed renderers: remove them, since a stock browser needs none, or add --no-sandbox".into()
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

/// Whether a few such samples are to be expected, so that there is nothing to warn of.
pub fn is_normal(diagnosis: &Diagnosis) -> bool {
    use Problem::{NoOwnFrame, Unidentified, UnnamedWasm};
    [Unidentified, NoOwnFrame, UnnamedWasm].iter().any(|problem| problem.code() == diagnosis.code)
}

fn is_denied(refusal: Option<&Refusal>) -> bool {
    refusal.is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

/// Why one of V8's files is not read, and what to do about it.
fn with_fix(refusal: &Refusal) -> String {
    let fix = match refusal {
        Refusal::Symlink => "remove the link, and choose a folder with --perf-basic-prof-path",
        Refusal::NotRegular => "remove it and restart the process",
        Refusal::ForeignOwner(_) => {
            "remove it, or give each user a folder of their own for V8's files"
        }
        Refusal::Stale => "delete old maps before a process starts",
        _ => {
            return format!(
                "it cannot be read ({refusal}); renderprof needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
            );
        }
    };
    format!("{refusal}; {fix}")
}

/// Chrome's executable has them too.
fn lacks_handlers(life: &Life, target: &Target) -> bool {
    !target.files.has_handlers() && (!life.is_chrome || target.heap.is_none())
}
