//! The pieces of work that Chrome's threads take from their queues.

use serde::{Deserialize, Serialize};

/// The first that the interface's name contains decides.
const BY_INTERFACE: [(&str, &str); 12] = [
    ("printing.mojom.", "print"),
    ("DevTools", "devtools"),
    ("network.mojom.", "network"),
    ("InputHandler", "input"),
    ("NavigationClient", "navigation"),
    ("FrameSink", "frame"),
    ("gpu.mojom.", "gpu"),
    ("viz.mojom.", "gpu"),
    ("media.mojom.", "media"),
    ("IDB", "storage"),
    ("StorageArea", "storage"),
    ("content.mojom.", "frame setup"),
];

/// The first that starts a word of the source file's path decides.
const BY_FILE: [(&str, &str); 46] = [
    ("dom_timer", "timer"),
    ("dom_scheduler", "scheduled callback"),
    ("dom_task", "scheduled callback"),
    ("scripted_idle_task", "idle callback"),
    ("idle_task_runner", "idle callback"),
    ("print", "print"),
    ("pdf", "print"),
    ("inspector", "devtools"),
    ("devtools", "devtools"),
    ("media/", "media"),
    ("input", "input"),
    ("copy_output", "screenshot"),
    ("cc/raster/", "raster"),
    ("cc/tiles/", "raster"),
    ("cc/", "frame"),
    ("components/viz/", "frame"),
    ("gpu/", "gpu"),
    ("ui/gl/", "gpu"),
    ("script_streamer", "compile"),
    ("core/script/", "script"),
    ("html/parser/", "parse"),
    ("message_port", "message"),
    ("post_message", "message"),
    ("messaging_proxy", "message"),
    ("worker_object_proxy", "message"),
    ("workers/", "worker"),
    ("websocket", "network"),
    ("xmlhttprequest", "network"),
    ("core/fetch/", "network"),
    ("loader/", "network"),
    ("services/network/", "network"),
    ("net/", "network"),
    ("navigation", "navigation"),
    ("indexed", "storage"),
    ("storage", "storage"),
    ("sql/", "storage"),
    ("heap/", "gc"),
    ("wasm", "wasm"),
    ("compiler", "compile"),
    ("maglev", "compile"),
    ("baseline", "compile"),
    ("v8/", "v8"),
    ("gin/", "v8"),
    ("events/", "event"),
    ("mojo/", Task::MESSAGE_FROM_A_PROCESS),
    ("ipc/", Task::MESSAGE_FROM_A_PROCESS),
];

/// A sort of task. Field names are part of the `.rprof` format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// In plain words, such as `timer`.
    pub kind: String,
    /// The source file of Chromium that posted it.
    pub posted_from: String,
    /// The Mojo interface that it serves, if any.
    pub interface: String,
}

impl Task {
    /// The kind of a sample that is known to lie between tasks.
    pub const NONE: &str = "[no task]";
    /// The row of samples whose task could not be read.
    pub const UNKNOWN: &str = "[unknown task]";
    const MESSAGE_FROM_A_PROCESS: &str = "ipc";

    pub fn of_kind(kind: &str) -> Self {
        Self { kind: kind.to_owned(), ..Self::default() }
    }

    /// One that no rule knows is named after its file.
    pub fn posted_from(file: &str, interface: &str) -> Self {
        let file = file.trim_start_matches(['.', '/']);
        let is_in_path = |part: &str| match part.ends_with('/') {
            true => file.starts_with(part) || file.contains(&format!("/{part}")),
            false => {
                file.match_indices(part).any(|(at, _)| !file[..at].ends_with(char::is_alphabetic))
            }
        };
        let by_file = BY_FILE.iter().find(|(part, _)| is_in_path(part)).map(|(_, kind)| *kind);
        // Whatever a message posts has its interface too, so that counts only for Mojo's own tasks.
        let by_interface = BY_INTERFACE.iter().find(|(part, _)| interface.contains(part));
        let by_interface =
            by_interface.filter(|_| by_file.is_none_or(|it| it == Self::MESSAGE_FROM_A_PROCESS));
        let stem = || file.rsplit('/').next()?.split('.').next().map(|stem| stem.replace('_', " "));
        let known = by_interface.map(|(_, kind)| *kind).or(by_file).map(str::to_owned);
        Self {
            kind: known.or_else(stem).unwrap_or_default(),
            posted_from: file.to_owned(),
            interface: interface.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Task;

    #[test]
    fn a_task_is_named_by_its_file_or_by_the_message_that_it_handles() {
        let timer = "../../third_party/blink/renderer/core/scheduler/dom_timer.cc";
        for (file, interface, kind) in [
            (timer, "", "timer"),
            (timer, "blink.mojom.DevToolsSession", "timer"),
            ("cc/trees/proxy_impl.cc", "", "frame"),
            ("ipc/ipc_mojo_bootstrap.cc", "printing.mojom.PrintRenderFrame", "print"),
            (
                "mojo/public/cpp/system/simple_watcher.cc",
                "network.mojom.URLLoaderClient",
                "network",
            ),
            ("mojo/public/cpp/bindings/lib/connector.cc", "", "ipc"),
            ("services/memory_footprint.cc", "", "memory footprint"),
            ("media/audio/audio_input_device.cc", "", "media"),
            ("third_party/subnet/font_cache.cc", "", "font cache"),
        ] {
            assert_eq!(Task::posted_from(file, interface).kind, kind, "{file}");
        }
    }
}
