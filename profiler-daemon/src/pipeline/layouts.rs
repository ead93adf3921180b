//! What is known of each build's heap and tasks.

use crate::names::{
    build_cache::{BuildCache, BuildKey},
    heap::Layout,
};
use renderprof_ebpf::TaskLayout;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const MAX_BUILDS: usize = 64;
const MAX_PROGRAMS_OF_A_BUILD: usize = 16;

/// By the name of the executable, since each program that embeds a build has its thread-locals elsewhere.
type TaskLayouts = BTreeMap<String, u64>;

pub struct Layouts {
    cache: BuildCache,
    by_build: FxHashMap<BuildKey, Layout>,
    of_tasks: FxHashMap<BuildKey, TaskLayouts>,
}

impl Layouts {
    pub fn new(cache: BuildCache) -> Self {
        Self { cache, by_build: FxHashMap::default(), of_tasks: FxHashMap::default() }
    }

    pub fn get(&mut self, key: &BuildKey) -> Layout {
        if let Some(layout) = self.by_build.get(key) {
            return *layout;
        }
        if self.by_build.len() >= MAX_BUILDS {
            self.by_build.clear();
        }
        *self
            .by_build
            .entry(key.clone())
            .or_insert(self.cache.load(key, "layout").unwrap_or_default())
    }

    fn task_layouts(&mut self, key: &BuildKey) -> &mut TaskLayouts {
        if self.of_tasks.len() >= MAX_BUILDS {
            self.of_tasks.clear();
        }
        let load = |key: &BuildKey| self.cache.load(key, "tasks").unwrap_or_default();
        self.of_tasks.entry(key.clone()).or_insert_with_key(load)
    }

    pub fn of_tasks(&mut self, key: &BuildKey, program: &str) -> Option<TaskLayout> {
        self.task_layouts(key).get(program).map(|bits| zerocopy::transmute!(*bits))
    }

    pub fn set_of_tasks(&mut self, key: &BuildKey, program: &str, layout: TaskLayout) {
        let (bits, known) = (zerocopy::transmute!(layout), self.task_layouts(key));
        if known.len() >= MAX_PROGRAMS_OF_A_BUILD {
            known.clear();
        }
        if known.insert(program.to_owned(), bits) != Some(bits) {
            self.cache.store(key, "tasks", &self.of_tasks.get(key));
        }
    }

    pub fn set(&mut self, key: &BuildKey, layout: Layout) {
        if self.get(key) != layout {
            self.by_build.insert(key.clone(), layout);
            self.cache.store(key, "layout", &layout);
        }
    }
}
