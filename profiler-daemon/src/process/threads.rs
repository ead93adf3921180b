//! What a Chrome process's threads say about its type. An embedder's command lines may not: Qt's
//! renderers keep their zygote's, and an application can ask for a single process in its code.

use renderprof_core::profile::Process;

/// The kernel cuts a thread's name to 15 bytes.
pub const IN_PROCESS_RENDERER: &str = "Chrome_InProcRe";
/// The first that a zygote's child has decides. Every child has the last.
const OF_CHILDREN: [(&str, &str); 3] = [
    ("Compositor", Process::RENDERER),
    ("VizCompositorTh", "gpu-process"),
    ("Chrome_ChildIOT", UTILITY),
];
/// Any child is one, until it starts the threads of another type.
pub const UTILITY: &str = "utility";

/// `None` for a zygote itself, which has one thread.
pub fn type_of_zygotes_child(threads: &[String]) -> Option<&'static str> {
    let mut found = OF_CHILDREN.iter().filter(|(name, _)| threads.iter().any(|own| own == name));
    found.next().map(|(_, process_type)| *process_type)
}

pub fn runs_pages_in_the_browser(thread: &str) -> bool {
    thread == IN_PROCESS_RENDERER
}
