//! Turns minified frames back into their own names and places, with maps from a folder.

mod folder;
mod header;
mod script;

use crate::profile::{Frame, FrameKind, Redactor};
use folder::Folder;
use script::ScriptMap;
use std::{collections::BTreeMap, io, path::Path};

pub struct SourceMaps(Folder);

/// What became of the frames.
#[derive(Debug, Default)]
pub struct Outcome {
    pub scripts_mapped: usize,
    /// One for each map that was not used, with the cause.
    pub complaints: Vec<String>,
}

impl SourceMaps {
    pub fn index(folder: &Path) -> io::Result<Self> {
        Folder::index(folder).map(Self)
    }

    /// All of a script's frames are taken together, since only that shows whether its map fits.
    pub fn apply<'a>(
        &self,
        frames: impl Iterator<Item = &'a mut Frame>,
        redactor: &Redactor,
    ) -> Outcome {
        let (mut functions, mut regexps) = (Vec::new(), Vec::new());
        for frame in frames {
            match frame.runner_of_regexp() {
                Some(runner) => regexps.push((frame, runner)),
                None => functions.push(frame),
            }
        }
        let runners = regexps.iter_mut().map(|(_, runner)| runner);
        let outcome =
            self.restore(functions.iter_mut().map(|it| &mut **it).chain(runners), redactor);
        for (regexp, runner) in regexps {
            *regexp =
                Frame { redacted_hash: regexp.redacted_hash, ..Frame::regexp_run_by(&runner, 0) };
        }
        outcome
    }

    fn restore<'a>(
        &self,
        frames: impl Iterator<Item = &'a mut Frame>,
        redactor: &Redactor,
    ) -> Outcome {
        let mut scripts = BTreeMap::<_, Vec<_>>::new();
        for frame in frames.filter(|frame| frame.kind == FrameKind::Javascript && frame.column > 0)
        {
            scripts.entry(frame.url.clone()).or_default().push(frame);
        }
        let (mut outcome, mut by_map) = (Outcome::default(), BTreeMap::new());
        for (url, frames) in scripts {
            match self.0.find(&url) {
                Some(Ok(file)) => by_map
                    .entry(file.path.clone())
                    .or_insert((file, Vec::new()))
                    .1
                    .push((url, frames)),
                Some(Err(complaint)) => outcome.complaints.push(complaint),
                None => {}
            }
        }
        for (path, (file, scripts)) in by_map {
            let path = path.display();
            let complain = |cause| outcome.complaints.push(format!("cannot use {path}: {cause}"));
            let Ok(map) = file.read().map(ScriptMap).map_err(complain) else { continue };
            for (url, frames) in scripts {
                if map.fits(frames.iter().map(|frame| &**frame)) {
                    frames.into_iter().for_each(|frame| map.restore(frame, redactor));
                    outcome.scripts_mapped += 1;
                } else {
                    outcome.complaints.push(format!(
                        "{path} does not fit {url}, and is not used: it may be of another build"
                    ));
                }
            }
        }
        outcome
    }
}
