//! The category of a sample whose stack tells little: from its process, its task or its thread.

use renderprof_core::profile::{Category, Task};
use std::time::Duration;

/// On a crowded host a process may take this long to reach its first task.
const LONGEST_START: Duration = Duration::from_secs(5);

/// By the start of the name that Chrome gives a process's service.
const BY_SERVICE: [(&str, Category); 3] = [
    ("printing.", Category::Print),
    ("network.", Category::Network),
    ("proxy_resolver.", Category::Network),
];

/// By the start of a thread's name, which the kernel cuts to 15 bytes. A browser may run the GPU's
/// and the network's work on threads of its own.
const BY_THREAD: [(&str, Category); 8] = [
    ("Chrome_InProcGp", Category::Gpu),
    ("VizCompositor", Category::Gpu),
    ("NetworkService", Category::Network),
    ("CacheThread", Category::Network),
    ("Chrome_IOThread", Category::Ipc),
    ("Chrome_ChildIOT", Category::Ipc),
    ("Chrome_DevTools", Category::Ipc),
    ("DevTools", Category::Ipc),
];

/// Where and when a sample was taken.
pub struct Post<'a> {
    pub process_type: &'a str,
    pub service: &'a str,
    pub thread_name: &'a str,
    pub is_main_thread: bool,
    pub process_age: Duration,
    pub task: Option<&'a Task>,
}

fn find(table: &[(&str, Category)], name: &str) -> Option<Category> {
    table.iter().find(|(start, _)| name.starts_with(start)).map(|(_, category)| *category)
}

impl Post<'_> {
    pub fn category(&self, of_stack: Category) -> Category {
        let by_thread = find(&BY_THREAD, self.thread_name);
        if self.process_type == "gpu-process" || by_thread == Some(Category::Gpu) {
            return Category::Gpu;
        } else if of_stack != Category::Other || self.process_type == "other" {
            return of_stack;
        }
        let found = find(&BY_SERVICE, self.service).or(self.by_task()).or(by_thread);
        found.or(self.is_starting().then_some(Category::Startup)).unwrap_or(of_stack)
    }

    fn by_task(&self) -> Option<Category> {
        Some(match &*self.task?.kind {
            "print" => Category::Print,
            "network" => Category::Network,
            "ipc" | "devtools" => Category::Ipc,
            "raster" | "frame" | "screenshot" => Category::Paint,
            "gc" => Category::Gc,
            "compile" => Category::Compile,
            _ => return None,
        })
    }

    fn is_starting(&self) -> bool {
        let is_in_a_task = self.task.is_some_and(|task| task.kind != Task::NONE);
        self.process_type == "zygote"
            || self.is_main_thread && !is_in_a_task && self.process_age < LONGEST_START
    }
}

#[cfg(test)]
mod tests {
    use super::{Category::*, Duration, Post, Task};

    #[test]
    fn only_the_gpu_overrules_a_stack() {
        for (place, age, of_stack, category) in [
            ("gpu-process||Raster|raster", 60, Paint, Gpu),
            ("renderer||Compositor|frame", 60, Paint, Paint),
            ("renderer||main|print", 60, Layout, Layout),
            ("renderer||main|print", 60, Other, Print),
            ("renderer||main|print", 60, Unknown, Unknown),
            ("utility|network.mojom.NetworkService|Chrome_ChildIOT|ipc", 60, Other, Network),
            ("browser||Chrome_IOThread|[no task]", 1, Other, Ipc),
            ("renderer||main|[no task]", 1, Other, Startup),
            ("renderer||main|[no task]", 60, Other, Other),
            ("renderer||main|timer", 1, Other, Other),
            ("other||main|[no task]", 1, Other, Other),
        ] {
            let words = Vec::from_iter(place.split('|'));
            let post = Post {
                process_type: words[0],
                service: words[1],
                thread_name: words[2],
                is_main_thread: words[2] == "main",
                process_age: Duration::from_secs(age),
                task: Some(&Task::of_kind(words[3])),
            };
            assert_eq!(post.category(of_stack), category, "{place}");
        }
    }
}
