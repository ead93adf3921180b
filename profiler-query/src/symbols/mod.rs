//! Names native frames after they were recorded, by their build ids.

mod server;

use crate::{Coverage, WrongRequest};
use renderprof_core::{
    profile::{Frame, FrameKind},
    text::counted,
};
use renderprof_daemon::names::native::SymbolFolder;
use server::Server;
use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::PathBuf,
    sync::Arc,
};

/// In a file that can be loaded anywhere, code lies about this near to its offset.
const MAX_GAP_TO_OFFSET: u64 = 1 << 20;
/// A recording may name any number of builds.
const MAX_DOWNLOADS: usize = 256;

/// Wraps a download, given its file's name and length, so that its progress can be shown.
pub type Watcher = fn(&str, Option<u64>, Box<dyn Read>) -> Box<dyn Read>;

#[derive(Clone)]
pub struct SymbolSources {
    /// Folders, and the URLs of servers.
    pub places: Vec<String>,
    pub cache: Option<PathBuf>,
    pub watcher: Watcher,
}

/// One executable or library.
struct Wanted<'a> {
    /// In hexadecimal, and as bytes.
    id: (&'a str, Vec<u8>),
    module: &'a str,
    /// `None` if it is not known, as in an executable with a fixed address.
    base: Option<u64>,
}

pub(crate) struct SymbolFinder {
    folders: Vec<SymbolFolder>,
    servers: Vec<Server>,
}

impl SymbolSources {
    pub(crate) fn open(&self) -> Result<SymbolFinder, WrongRequest> {
        let (mut folders, mut servers) = (Vec::new(), Vec::new());
        for place in &self.places {
            if place.contains("://") {
                let server = Server::new(place, self.cache.as_deref(), self.watcher);
                servers.push(server.map_err(|cause| WrongRequest(format!("--symbols: {cause}")))?);
            } else {
                folders.push(SymbolFolder::index(place.as_ref()).map_err(|cause| {
                    WrongRequest(format!("cannot use the symbols in {place}: {cause}"))
                })?);
            }
        }
        Ok(SymbolFinder { folders, servers })
    }
}

impl SymbolFinder {
    pub(crate) fn apply(&mut self, frames: &mut [Frame], coverage: &mut Coverage) {
        let mut builds = BTreeMap::<_, Vec<_>>::new();
        for frame in frames.iter_mut().filter(|it| it.is_unnamed_native() && it.address > 0) {
            builds.entry(Arc::clone(&frame.build_id)).or_default().push(frame);
        }
        if builds.is_empty() {
            return coverage.note("no native frame has both a build id and no name");
        }
        let mut missing = BTreeSet::new();
        for (count, (id, frames)) in builds.into_iter().enumerate() {
            let module = frames.first().map(|frame| frame.module.clone()).unwrap_or_default();
            let is_near = |it: &&mut Frame| it.address.abs_diff(it.file_offset) < MAX_GAP_TO_OFFSET;
            let bytes = hex::decode(&*id).ok().filter(|bytes| !bytes.is_empty());
            let base = frames.iter().any(is_near).then_some(0);
            let symbols = bytes.and_then(|bytes| {
                let wanted = Wanted { id: (&id, bytes), module: &module, base };
                let mut servers = self.servers.iter_mut().filter(|_| count < MAX_DOWNLOADS);
                let local =
                    self.folders.iter().find_map(|it| it.symbols_of_build(&wanted.id.1, base));
                local.or_else(|| servers.find_map(|server| server.symbols(&wanted, coverage)))
            });
            let Some(symbols) = symbols else {
                missing.insert(module);
                continue;
            };
            missing.insert(module.clone());
            for frame in frames {
                let named = symbols.frame_at(frame.address, &frame.module);
                if let Some(named) = named.filter(|named| named.kind == FrameKind::Native) {
                    missing.remove(&module);
                    *frame = Frame { category: frame.category, build_id: Arc::clone(&id), ..named };
                }
            }
        }
        if !missing.is_empty() {
            let some = Vec::from_iter(missing.iter().take(5).map(String::as_str)).join(", ");
            let files = counted(missing.len() as u64, "file");
            coverage.note(format!(
                "no symbols were found for the sampled code of {files}, such as {some}"
            ));
        }
    }
}
