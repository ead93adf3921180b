//! Tells what a function does from the trace events that it names.

use super::{TableFailure, pointers::is_identifier};
use crate::names::native::elf::Elf;
use renderprof_core::profile::Category::{
    self, Compile, Dom, Gc, Layout, Paint, Print, Runtime, Style,
};

/// A `*` at the end stands for any text.
#[rustfmt::skip]
const LABELS: [(Category, &[&str]); 6] = [
    (Gc, &[
        "V8.GC*", "MinorGC", "MajorGC", "CppGC.*", "ConcurrentMarking::*", "Sweeper::*",
        "Sweeping finished", "Sweeping preempted", "Marking finished", "Marking preempted",
        "scavenge[%p]*", "Evacuator::*", "LiveObjectVisitor::*",
    ]),
    (Compile, &[
        "V8.Parse", "V8.ParseFunction", "V8.ParseProgram", "V8.PreParse", "V8.Compile*",
        "V8.ScriptCompil*", "V8.Scriptcompil*", "V8.FinalizeUnopt*", "V8.Deserialize*",
        "v8.compile*", "v8.parseOnBackground*", "V8.Turbo*", "V8.TF*", "V8.Maglev*", "V8.Optimize*",
        "V8.Sparkplug*", "V8.Baseline*", "V8.InstallOptimized*", "V8.FinalizeMaglev*",
        "V8.FinalizeBaseline*", "V8.Deoptimize*", "V8.Recompile*", "wasm.BaselineCompilation",
        "wasm.TopTierCompilation", "wasm.CompileLazy",
    ]),
    (Style, &[
        "Document::recalcStyle", "Document::updateStyle", "Document::rebuildLayoutTree",
        "UpdateLayoutTree",
    ]),
    (Layout, &["LocalFrameView::layout", "LocalFrameView::performLayout"]),
    (Paint, &[
        "LocalFrameView::RunPrePaintLifecyclePhase", "LocalFrameView::RunPaintLifecyclePhase",
        "LocalFrameView::RunCompositingInputsLifecyclePhase",
        "LocalFrameView::pushPaintArtifactToCompositor", "RasterTask", "RasterBuffer::Playback*",
        "BitmapRasterBuffer::Playback*", "ZeroCopyRasterBuffer::Playback*",
        "GpuRasterBuffer::Playback*", "OneCopyRasterBuffer::Playback*",
    ]),
    (Dom, &[
        "HTMLDocumentParser::Pump*", "HTMLDocumentParser::append*", "HTMLDocumentParser::insert*",
        "HTMLDocumentParser::processToken*", "Blink.HTMLFastPathParser.*",
        "Blink.PumpTokenizerTime", "ParseHTML",
    ]),
];
/// The first message of an interface has a task that does not name it. A build may lack printing.
const SIGNS_OF_PRINTING: [&str; 2] =
    ["printing.mojom.PrintRenderFrame", "/print_render_frame_helper.cc"];
/// Its function serves every other interrupt too.
const MISLEADING_LABEL: &str = "V8.GCHandleGCRequest";

#[rustfmt::skip]
const COMPILING_RUNTIME_FUNCTIONS: [&str; 9] = [
    "CompileLazy", "CompileBaseline", "CompileOptimized*", "StartMaglevOptimize*",
    "StartTurbofanOptimize*", "OptimizeMaglevEager", "OptimizeTurbofanEager",
    "InstallBaselineCode", "NotifyDeoptimized",
];

fn matches(patterns: &[&str], text: &str) -> bool {
    patterns.iter().any(|pattern| {
        pattern.strip_suffix('*').map_or(*pattern == text, |start| text.starts_with(start))
    })
}

/// Without a label of some category, its time would pass for that of its callers.
pub fn check_labels(elf: &Elf) -> Result<(), TableFailure> {
    let constants = elf.section(".rodata");
    let is_there = |pattern: &&str| {
        elf.find(constants.clone(), pattern.trim_end_matches('*').as_bytes()).next().is_some()
    };
    match LABELS.iter().find(|(_, patterns)| !patterns.iter().any(is_there)) {
        Some((category, [example, ..])) => {
            Err(TableFailure::TraceLabels { category: category.word(), example, constants })
        }
        _ => Ok(()),
    }
}

/// Only if all of the function's labels agree.
pub fn of_strings(strings: &[String]) -> Option<Category> {
    let labels = || strings.iter().filter(|string| *string != MISLEADING_LABEL);
    let mut found =
        LABELS.iter().filter(|(_, patterns)| labels().any(|label| matches(patterns, label)));
    let prints = || labels().any(|text| SIGNS_OF_PRINTING.iter().any(|sign| text.ends_with(sign)));
    let Some((category, _)) = found.next() else { return prints().then_some(Print) };
    found.next().is_none().then_some(*category)
}

pub fn of_runtime(name: &str) -> Category {
    if matches(&COMPILING_RUNTIME_FUNCTIONS, name) { Compile } else { Runtime }
}

/// Such as `V8.Execute` or `Document::updateStyle`.
pub fn is_trace_label(text: &str) -> bool {
    match text.strip_prefix("V8.") {
        Some(rest) => rest.split('.').all(is_identifier),
        None => {
            text.contains("::")
                && text.split("::").all(|part| is_identifier(part.trim_start_matches('~')))
        }
    }
}
