//! Turns minified frames back into their own names and places, with maps from a folder.

mod script;

use crate::profile::{Frame, FrameKind, Redactor};
use foldhash::HashMap;
use script::ScriptMap;
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

const MAX_FILES: usize = 1_000_000;
const MAX_MAP_BYTES: u64 = 512 << 20;

pub struct SourceMaps {
    /// By the name of the script, which is the map's without `.map`.
    paths: HashMap<String, Vec<PathBuf>>,
}

/// What became of the frames.
#[derive(Debug, Default)]
pub struct Outcome {
    pub scripts_mapped: usize,
    /// One for each map that was not used, with the cause.
    pub complaints: Vec<String>,
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit(['/', '\\'])
}

impl SourceMaps {
    pub fn index(folder: &Path) -> io::Result<Self> {
        std::fs::read_dir(folder)?;
        let mut paths = HashMap::<_, Vec<_>>::default();
        for (count, entry) in
            walkdir::WalkDir::new(folder).follow_links(true).into_iter().flatten().enumerate()
        {
            if count >= MAX_FILES {
                return Err(io::Error::other("it has over a million files"));
            }
            let name = entry.file_name().to_string_lossy();
            if let Some(script) = name.strip_suffix(".map").filter(|_| entry.file_type().is_file())
            {
                paths.entry(script.to_owned()).or_default().push(entry.path().to_owned());
            }
        }
        if paths.is_empty() {
            return Err(io::Error::other("it has no file that ends in .map"));
        }
        Ok(Self { paths })
    }

    /// Of several with the script's name, the one whose folders agree furthest with its URL. A page
    /// chooses its URLs, so they are only ever compared with the files that are there.
    fn find(&self, url: &str) -> Option<Result<&Path, String>> {
        let url = url.split(['?', '#']).next()?;
        let paths = self.paths.get(&segments(url).next()?.replace("%20", " "))?;
        let agreement = |path: &&PathBuf| {
            let path = path.to_string_lossy();
            segments(&path)
                .zip(segments(url))
                .skip(1)
                .take_while(|(one, other)| one == other)
                .count()
        };
        let most = paths.iter().map(|path| agreement(&path)).max()?;
        Some(match Vec::from_iter(paths.iter().filter(|path| agreement(path) == most))[..] {
            [only] => Ok(only),
            ref tied => Err(format!(
                "{} maps have the name of {url}, so none is used: name a narrower folder",
                tied.len()
            )),
        })
    }

    /// All of a script's frames are taken together, since only that shows whether its map fits.
    pub fn apply<'a>(
        &self,
        frames: impl Iterator<Item = &'a mut Frame>,
        redactor: &Redactor,
    ) -> Outcome {
        let mut scripts = BTreeMap::<_, Vec<_>>::new();
        for frame in frames.filter(|frame| frame.kind == FrameKind::Javascript && frame.column > 0)
        {
            scripts.entry(frame.url.clone()).or_default().push(frame);
        }
        let mut outcome = Outcome::default();
        for (url, frames) in scripts {
            let apply = |path: &Path| {
                let map = read(path)
                    .map_err(|cause| format!("cannot use {}: {cause}", path.display()))?;
                if !map.fits(frames.iter().map(|frame| &**frame)) {
                    return Err(format!(
                        "{} does not fit {url}, and is not used: it may be of another build",
                        path.display()
                    ));
                }
                frames.into_iter().for_each(|frame| map.restore(frame, redactor));
                Ok(())
            };
            match self.find(&url).map(|path| path.and_then(apply)) {
                Some(Ok(())) => outcome.scripts_mapped += 1,
                Some(Err(complaint)) => outcome.complaints.push(complaint),
                None => {}
            }
        }
        outcome
    }
}

fn read(path: &Path) -> Result<ScriptMap, Box<dyn std::error::Error>> {
    let mut text = String::new();
    if File::open(path)?.take(MAX_MAP_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_MAP_BYTES {
        return Err("it is larger than 512 MiB".into());
    }
    Ok(ScriptMap(match sourcemap::decode_slice(text.trim_start_matches('\u{feff}').as_bytes())? {
        sourcemap::DecodedMap::Regular(map) => map,
        sourcemap::DecodedMap::Index(sections) => sections.flatten()?,
        sourcemap::DecodedMap::Hermes(_) => return Err("it is for Hermes, not for V8".into()),
    }))
}
