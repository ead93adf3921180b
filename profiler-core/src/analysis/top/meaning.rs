//! What the rows among functions stand for that are no function. Each text fits a narrow column.

use super::Subject;
use crate::profile::{Frame, FrameKind, Task};

impl Subject {
    /// `None` for a function, and for rows of other groupings.
    pub fn meaning(&self) -> Option<&'static str> {
        match self {
            Self::Code(frame) => frame.meaning(),
            Self::Group(name) => meaning_of_group(name),
            _ => None,
        }
    }
}

impl Frame {
    /// `None` for a function.
    pub fn meaning(&self) -> Option<&'static str> {
        Some(match self.kind {
            _ if self.is_past_the_allowance() => "past the page's limit on names",
            _ if self.is_idle() => "the thread was waiting",
            FrameKind::Native if self.name == "(program)" => "no script was running",
            // A stall has a row's name in a frame.
            FrameKind::Unknown if !self.name.is_empty() => return meaning_of_group(&self.name),
            _ if !self.name.is_empty() || self.file_offset > 0 => return None,
            FrameKind::Native => "no symbols",
            FrameKind::Kernel => "the kernel, with no symbols",
            FrameKind::UnnamedJit => "code of an unknown function",
            FrameKind::Wasm => "wasm of an unknown function",
            FrameKind::Regexp => "a RegExp, without its source",
            FrameKind::Cut => "the middle of deep stacks",
            FrameKind::Unknown => "nothing is known of this code",
            _ => return None,
        })
    }
}

fn meaning_of_group(name: &str) -> Option<&'static str> {
    Some(match name {
        "[gc]" => "garbage collection",
        "[compile]" => "parsing and compiling scripts",
        "[javascript]" => "V8's code, under no function",
        "[wasm]" => "V8's code for wasm",
        "[regexp]" => "the code of RegExps",
        "[runtime]" => "V8's C++, under no function",
        "[dom]" => "DOM work, under no function",
        "[style]" => "styles, under no function",
        "[layout]" => "layout, under no function",
        "[paint]" => "painting and compositing",
        "[print]" => "printing, and making PDFs",
        "[network]" => "requests and responses",
        "[gpu]" => "the GPU process's work",
        "[ipc]" => "messages between processes",
        "[startup]" => "starting a process",
        "[interpreted function]" => "functions with no frame",
        "[no stack]" => "samples without a stack",
        Task::NONE => "between tasks, or on a thread that has none",
        Task::UNKNOWN => "its task could not be read",
        "[small rows]" => "the smallest rows, added up",
        "[unknown]" => "nothing is known of this code",
        _ => return None,
    })
}
