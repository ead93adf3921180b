//! Which page each renderer of a trace shows.

use crate::{
    format::json::Any,
    profile::{Nameless, origin_of},
};
use foldhash::HashMap;
use serde::Deserialize;
use std::collections::BTreeSet;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FrameOfPage {
    pub url: Any,
    /// Missing in an event of the renderer itself.
    pub process_id: Any,
    pub parent: Any,
}

/// By pid: the origins of its main frames, and those of frames inside other pages.
#[derive(Default)]
pub struct Pages(HashMap<u32, [BTreeSet<Option<String>>; 2]>);

impl Pages {
    /// `pid` is that of the event.
    pub fn add(&mut self, frame: &FrameOfPage, pid: u32) {
        let (url, is_inside) = (frame.url.text(), !frame.parent.text().is_empty());
        // Every tab is blank at first.
        if !url.is_empty() && !url.starts_with("about:") {
            let origins = self.0.entry(frame.process_id.id().unwrap_or(pid)).or_default();
            origins[usize::from(is_inside)].insert(origin_of(url));
        }
    }

    /// Empty if the trace does not say.
    pub fn of_process(&self, pid: u32) -> String {
        let origins = self.0.get(&pid).and_then(|both| both.iter().find(|it| !it.is_empty()));
        match origins.map(|origins| (origins.len(), origins.first())) {
            None => String::new(),
            Some((1, Some(Some(origin)))) => origin.clone(),
            Some((1, _)) => Nameless::NoOrigin.page(pid),
            Some(_) => Nameless::SeveralPages.page(pid),
        }
    }
}
