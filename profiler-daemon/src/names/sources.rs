//! Each reader as a [`NameSource`].

use super::{
    heap::Heap,
    kernel::KernelNames,
    native::Binaries,
    source::{Name, NameSource, Site},
    v8_files::CodeFiles,
};
use crate::process::{Backing, Mapping};
use renderprof_core::profile::{Frame, FrameKind, Redactor};

/// `None` for generated code, and for an address in no known code.
fn mapped_file<'a>(site: &Site<'a>) -> Option<&'a Mapping> {
    site.life.mappings.find(site.address).filter(|mapping| mapping.backing != Backing::Anonymous)
}

impl NameSource for Heap {
    fn name(&mut self, site: &Site<'_>, redactor: &Redactor) -> Option<Name<'_>> {
        let (function, place) = site.function?;
        self.frames(site.tid, function, place, redactor).map(Name::Script)
    }
}

impl NameSource for CodeFiles {
    fn name(&mut self, site: &Site<'_>, _: &Redactor) -> Option<Name<'_>> {
        let Some(mapping) = mapped_file(site) else {
            return self.find(site.address, site.time).map(Name::Logged);
        };
        // Builtins and handlers lie in the executable, and Node runs a second mapping of them.
        let mut places =
            [site.address].into_iter().chain(site.life.mappings.aliases(mapping, site.address));
        places.find_map(|address| self.find_built_in(address)).map(Name::Logged)
    }
}

impl NameSource for Binaries {
    fn name(&mut self, site: &Site<'_>, _: &Redactor) -> Option<Name<'_>> {
        Some(Name::Frame(self.frame(&site.life.dir, mapped_file(site)?, site.address)))
    }
}

impl NameSource for KernelNames {
    fn name(&mut self, site: &Site<'_>, _: &Redactor) -> Option<Name<'_>> {
        Some(Name::Frame(Frame::named(FrameKind::Kernel, &self.function_at(site.address)?)))
    }
}
