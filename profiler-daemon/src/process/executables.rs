//! What the table of processes needs to know of the files that they map.

use super::{Mapping, Mappings, ProcDir};
use std::rc::Rc;

pub trait Executables {
    /// Takes note of a new mapping, and says whether it is of Chrome's code.
    fn examine(&mut self, process: &ProcDir, mapping: &Mapping) -> bool;

    /// That of the Chrome that is mapped here.
    fn browser_version(&mut self, process: &ProcDir, mapping: &Mapping) -> Option<Rc<str>>;

    /// Whether any is of Chrome's code.
    fn examine_all(&mut self, process: &ProcDir, mappings: &Mappings) -> bool {
        mappings.iter().filter(|mapping| self.examine(process, mapping)).count() > 0
    }
}
