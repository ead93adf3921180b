//! What is known of each build's heap.

use crate::names::{
    build_cache::{BuildCache, BuildKey},
    heap::Layout,
};
use rustc_hash::FxHashMap;

const MAX_BUILDS: usize = 64;

pub struct Layouts {
    cache: BuildCache,
    by_build: FxHashMap<BuildKey, Layout>,
}

impl Layouts {
    pub fn new(cache: BuildCache) -> Self {
        Self { cache, by_build: FxHashMap::default() }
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

    pub fn set(&mut self, key: &BuildKey, layout: Layout) {
        if self.get(key) != layout {
            self.by_build.insert(key.clone(), layout);
            self.cache.store(key, "layout", &layout);
        }
    }
}
