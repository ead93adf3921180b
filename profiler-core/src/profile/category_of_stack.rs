//! Works out the category of a sample.

use super::{Category, Frame, FrameKind};

/// Threads that only put painted layers on the screen.
const COMPOSITOR_THREADS: [&str; 2] = ["Compositor", "VizCompositor"];

impl Category {
    /// Reads a stack from its leaf, until a frame tells.
    pub fn of<'a>(stack: impl Iterator<Item = &'a Frame>, thread_name: &str) -> Self {
        let (mut in_native_code, mut in_unnamed_code) = (false, false);
        let (mut shapes_text, mut may_be_in_builtin) = (false, false);
        for frame in stack {
            shapes_text |= frame.module.starts_with("libharfbuzz");
            if let Some(category) = frame.activity() {
                return category;
            }
            may_be_in_builtin |= frame.may_be_builtin();
            match frame.kind {
                kind if may_be_in_builtin
                    && (kind.is_v8() || kind.is_guest_code() || in_unnamed_code) =>
                {
                    return Self::Unknown;
                }
                FrameKind::Native => in_native_code |= !in_unnamed_code,
                // It is JavaScript only if V8 called it.
                FrameKind::UnnamedJit => in_unnamed_code = true,
                kind if !kind.is_v8() => {}
                _ if in_native_code && frame.calls_the_embedder() => return Self::Dom,
                _ if in_native_code => return Self::Runtime,
                FrameKind::Wasm => return Self::Wasm,
                FrameKind::Regexp => return Self::Regexp,
                _ => return Self::Javascript,
            }
        }
        // The system's HarfBuzz has no frame pointers, so its stacks end early.
        if shapes_text {
            return Self::Layout;
        }
        let is_compositor = COMPOSITOR_THREADS.iter().any(|name| thread_name.starts_with(name));
        if is_compositor { Self::Paint } else { Self::Other }
    }
}

#[cfg(test)]
mod tests {
    use super::{Category, Frame, FrameKind};

    #[test]
    fn the_frame_nearest_to_the_leaf_that_tells_decides() {
        let frame = |word| match word {
            "js" => Frame::named(FrameKind::Javascript, word),
            "jit" => Frame::unnamed(FrameKind::UnnamedJit),
            "kernel" => Frame::unnamed(FrameKind::Kernel),
            "c++" => Frame::unnamed(FrameKind::Native),
            "?" => Frame { module: "chrome".into(), ..Frame::unnamed(FrameKind::Unknown) },
            "layout" => {
                Frame { category: Some(Category::Layout), ..Frame::unnamed(FrameKind::Native) }
            }
            _ => Frame::from_builtin(word),
        };
        for (stack, thread, category) in [
            ("kernel AddHandler js layout", "", Category::Javascript),
            ("c++ layout CallApiGetter js", "", Category::Layout),
            ("c++ CallApiGetter js", "", Category::Dom),
            ("c++ CEntry js", "", Category::Runtime),
            ("jit c++ JSEntry", "", Category::Javascript),
            ("jit c++", "", Category::Other),
            ("? js layout", "", Category::Unknown),
            ("jit ? layout", "", Category::Unknown),
            ("? layout ? js", "", Category::Layout),
            ("js ? js", "", Category::Javascript),
            ("kernel c++", "Compositor", Category::Paint),
        ] {
            let frames: Vec<_> = stack.split(' ').map(frame).collect();
            assert_eq!(Category::of(frames.iter(), thread), category, "{stack}");
        }
    }
}
