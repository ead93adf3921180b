//! Finds a script's map in a folder. A page chooses its URLs, so they are only ever compared with the
//! files that are there.

use foldhash::HashMap;
use percent_encoding::percent_decode_str;
use sourcemap::{DecodedMap, SourceMap};
use std::{
    borrow::Cow,
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    error::Error,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

const MAX_FILES: usize = 1_000_000;
const MAX_FILE_BYTES: u64 = 512 << 20;
const SCRIPT_ENDINGS: [&str; 3] = [".js", ".mjs", ".cjs"];

pub struct Folder {
    /// By their names.
    files: HashMap<String, Vec<PathBuf>>,
    /// Any number of URLs may lead to one script, which is read once.
    maps_of_scripts: RefCell<HashMap<PathBuf, Option<MapFile>>>,
}

#[derive(Clone)]
pub struct MapFile {
    pub path: PathBuf,
    /// If the file is a script that holds its map.
    data_url: Option<Rc<str>>,
}

/// From the last.
fn segments(url: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    path.rsplit(['/', '\\']).map(|segment| percent_decode_str(segment).decode_utf8_lossy())
}

/// How many of their last folders are the same.
fn agreement(path: &Path, url: &str) -> usize {
    let folders = path.iter().rev().zip(segments(url)).skip(1);
    folders.take_while(|(own, other)| own.to_string_lossy() == *other).count()
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 512 MiB"));
    }
    Ok(bytes)
}

/// The last one counts, as a bundle may have those of its parts too.
fn source_mapping_url(script: &Path) -> Option<String> {
    let bytes = read(script).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let (_, rest) = text.rsplit_once("//# sourceMappingURL=")?;
    Some(rest.lines().next()?.trim().to_owned())
}

impl Folder {
    pub fn index(folder: &Path) -> io::Result<Self> {
        folder.read_dir()?;
        let mut paths = HashMap::<_, Vec<_>>::default();
        let entries = walkdir::WalkDir::new(folder).follow_links(true).into_iter().flatten();
        for (count, entry) in entries.enumerate() {
            if count >= MAX_FILES {
                return Err(io::Error::other("it has over a million files"));
            }
            let name = entry.file_name().to_string_lossy();
            let is_wanted = SCRIPT_ENDINGS.iter().chain(&[".map"]).any(|it| name.ends_with(it));
            if is_wanted && entry.file_type().is_file() {
                paths.entry(name.into_owned()).or_default().push(entry.path().to_owned());
            }
        }
        if paths.is_empty() {
            return Err(io::Error::other("it has no script, and no file that ends in .map"));
        }
        Ok(Self { files: paths, maps_of_scripts: RefCell::default() })
    }

    /// A file may have been saved under the URL's own spelling, with its percent signs.
    fn named(&self, url: &str, ending: &str) -> BTreeSet<&Path> {
        let as_written = url.split(['?', '#']).next().and_then(|path| path.rsplit('/').next());
        let names = segments(url).take(1).chain(as_written.map(Cow::from));
        let paths = names.filter_map(|name| self.files.get(&format!("{name}{ending}")));
        paths.flatten().map(PathBuf::as_path).collect()
    }

    /// Only a file of the folder, wherever the script points.
    fn map_named_in(&self, script: &Path) -> Option<MapFile> {
        let url = source_mapping_url(script)?;
        if url.starts_with("data:") {
            return Some(MapFile { path: script.to_owned(), data_url: Some(url.into()) });
        }
        let maps = self.named(&url, "");
        let relative = Vec::from_iter(segments(&url));
        let beside =
            script.with_file_name(PathBuf::from_iter(relative.iter().rev().map(|it| &**it)));
        let real = beside.canonicalize().ok();
        let exact = maps.iter().find(|path| real.is_some() && path.canonicalize().ok() == real);
        let path = exact.or(maps.first().filter(|_| maps.len() == 1))?;
        Some(MapFile { path: path.to_path_buf(), data_url: None })
    }

    /// Of several, that of the script whose folders agree furthest with the URL.
    pub fn find(&self, url: &str) -> Option<Result<MapFile, String>> {
        let mut by_script = BTreeMap::new();
        for path in self.named(url, ".map") {
            let map = MapFile { path: path.to_owned(), data_url: None };
            by_script.insert(path.with_extension(""), map);
        }
        for script in self.named(url, "") {
            let mut known = self.maps_of_scripts.borrow_mut();
            let map = known.entry(script.to_owned()).or_insert_with(|| self.map_named_in(script));
            by_script.extend(map.clone().map(|map| (script.to_owned(), map)));
        }
        let most = by_script.keys().map(|script| agreement(script, url)).max()?;
        by_script.retain(|script, _| agreement(script, url) == most);
        Some(match by_script.len() {
            1 => Ok(by_script.pop_first()?.1),
            tied => Err(format!(
                "{tied} maps have the name of {url}, so none is used: name a narrower folder"
            )),
        })
    }
}

impl MapFile {
    pub fn read(&self) -> Result<SourceMap, Box<dyn Error>> {
        let map = match &self.data_url {
            Some(url) => sourcemap::decode_data_url(url)?,
            None => {
                let text = String::from_utf8(read(&self.path)?)?;
                sourcemap::decode_slice(text.trim_start_matches('\u{feff}').as_bytes())?
            }
        };
        Ok(match map {
            DecodedMap::Regular(map) => map,
            DecodedMap::Index(sections) => sections.flatten()?,
            DecodedMap::Hermes(_) => return Err("it is for Hermes, not for V8".into()),
        })
    }
}
