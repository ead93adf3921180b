//! A frame as one piece of text, for formats that have nothing else, and back.

use super::{Category, Frame, FrameKind, Redactor, code_name};

const KERNEL_ENDING: &str = "_[k]";

/// The name alone, marked so that its kind can be told.
pub fn marked_name(frame: &Frame) -> String {
    let name = frame.display_name();
    match (frame.kind, frame.category) {
        (FrameKind::Handler, _) => format!("BytecodeHandler:{name}"),
        (FrameKind::Builtin, _) => format!("Builtin:{name}"),
        (FrameKind::Stub, _) => format!("Stub:{name}"),
        (FrameKind::Wasm, _) if !frame.name.is_empty() => format!("Wasm:{name}"),
        (FrameKind::Regexp, _) if frame.name.starts_with(Frame::REGEXP_IN) => name.to_owned(),
        (FrameKind::Regexp, _) if !frame.name.is_empty() => format!("RegExp:{name}"),
        (FrameKind::Jit, _) => format!("{name}_[j]"),
        (FrameKind::Kernel, _) => format!("{name}{KERNEL_ENDING}"),
        (FrameKind::Native, Some(category)) if frame.name.is_empty() => {
            category.bracketed().to_owned()
        }
        (FrameKind::Native, Some(category)) => format!("{name} {}", category.bracketed()),
        (FrameKind::Native, None) if frame.name.is_empty() && !frame.module.is_empty() => {
            format!("[{}]", frame.module)
        }
        _ => name.to_owned(),
    }
}

/// With a function's place.
pub fn label(frame: &Frame) -> String {
    match (frame.kind, frame.line) {
        (FrameKind::Javascript, 0) => format!("{} {}:0", frame.display_name(), frame.url),
        (FrameKind::Javascript, _) => format!("{} {}", frame.display_name(), frame.location()),
        _ => marked_name(frame),
    }
}

/// What is kept of a frame where only its label and its function's place are written.
pub fn plain(frame: &Frame) -> Frame {
    Frame { category: frame.category, ..frame.function() }
}

/// Reads our labels, V8's names, and those of the flame graph tools. All else is native code.
pub fn parse(text: &str, redactor: &Redactor) -> Frame {
    let unnamed = [
        FrameKind::Wasm,
        FrameKind::Regexp,
        FrameKind::UnnamedJit,
        FrameKind::Cut,
        FrameKind::Unknown,
    ];
    if let Some(frame) =
        unnamed.into_iter().map(Frame::unnamed).find(|frame| frame.display_name() == text)
    {
        return frame;
    }
    if let Some(name) = text.strip_suffix(KERNEL_ENDING) {
        return Frame::named(FrameKind::Kernel, if name == "[unknown]" { "" } else { name });
    } else if let Some(name) = text.strip_suffix("_[j]") {
        return Frame::from_code_name(name, redactor);
    } else if let Some(name) = text.strip_prefix("Wasm:").filter(|name| !name.starts_with(':')) {
        return Frame::named(FrameKind::Wasm, &redactor.words(name));
    } else if text.starts_with(Frame::REGEXP_IN) {
        return Frame::named(FrameKind::Regexp, &redactor.words(text));
    } else if let Some(literal) = text.strip_prefix("RegExp:/").or(text.strip_prefix("RegExp: ")) {
        return code_name::regexp(&format!("/{literal}"), redactor);
    } else if let Some(frame) = Frame::from_v8_name(text, redactor) {
        return frame;
    } else if let Some(frame) = Frame::from_name_and_place(text, redactor) {
        return without_stand_in(frame);
    }
    let with_category =
        |category: Category| Some((text.strip_suffix(category.bracketed())?, Some(category)));
    let (name, category) =
        Category::ALL.into_iter().find_map(with_category).unwrap_or((text, None));
    let mut frame = match name.trim_end() {
        "(garbage collector)" => {
            return Frame { category: Some(Category::Gc), ..Frame::named(FrameKind::Native, text) };
        }
        name => Frame::from_symbol(&redactor.words(name), ""),
    };
    let module = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    if let Some(module) =
        module.filter(|module| module.contains(".so") || module.starts_with("chrom"))
    {
        (frame.name, frame.module) = (String::new(), module.to_owned());
    }
    Frame { category, ..frame }
}

/// A function with no name is written as `(anonymous)`, and so is read.
pub fn without_stand_in(mut frame: Frame) -> Frame {
    if ["(anonymous)", "(anonymous function)"].contains(&&*frame.name) {
        frame.name.clear();
    }
    frame
}
