//! The grammar of the code names that V8 writes to its perf map and jitdump.

use super::{Frame, FrameKind, Redactor, Tier};

/// V8 builds a name in a buffer of this size, and cuts off what does not fit.
const NAME_BUFFER_BYTES: usize = 4096;

const SCRIPT_TAGS: [&str; 9] = [
    "JS",
    "Script",
    "Eval",
    "Function",
    "LazyCompile",
    "InterpretedFunction",
    "NativeFunction",
    "NativeLazyCompile",
    "NativeScript",
];
const STUB_TAGS: [&str; 7] =
    ["Stub", "Handler", "Callback", "LoadIC", "StoreIC", "KeyedLoadIC", "KeyedStoreIC"];

/// `o` marks on-stack replacement and `'` a specialized version. Longer marks come first.
const TIER_MARKS: [(&str, Tier); 10] = [
    ("o*'", Tier::Turbofan),
    ("o+'", Tier::Maglev),
    ("o*", Tier::Turbofan),
    ("o+", Tier::Maglev),
    ("*'", Tier::Turbofan),
    ("+'", Tier::Maglev),
    ("*", Tier::Turbofan),
    ("+", Tier::Maglev),
    ("^", Tier::Sparkplug),
    ("~", Tier::Interpreted),
];

impl Frame {
    /// Reads a name from a perf map or jitdump, whichever runtime wrote it.
    pub fn from_code_name(name: &str, redactor: &Redactor) -> Self {
        Self::from_v8_name(name, redactor)
            .unwrap_or_else(|| scrubbed(FrameKind::Jit, name, redactor))
    }

    /// A JavaScript function whose name and URL are known apart.
    pub fn of_function(name: &str, url: &str, redactor: &Redactor) -> Self {
        Self::of_function_at(name, redactor.url(url), redactor)
    }

    /// For many functions of one script. It takes what [`Redactor::url`] made of the script's URL.
    pub fn of_function_at(
        name: &str,
        (url, redacted_hash): (String, u64),
        redactor: &Redactor,
    ) -> Self {
        Self { url, redacted_hash, ..scrubbed(FrameKind::Javascript, name, redactor) }
    }

    /// A wasm function, by its index where its module gives it no name.
    pub fn of_wasm_function(name: &str, index: u32, url: &str, redactor: &Redactor) -> Self {
        let name = if name.is_empty() { &format!("{}{index}]", Self::WASM_BY_INDEX) } else { name };
        let frame = Self::of_function(name, url, redactor);
        // Two functions of one module may have one name.
        Self {
            kind: FrameKind::Wasm,
            redacted_hash: frame.redacted_hash ^ u64::from(index),
            ..frame
        }
    }

    /// Reads `NAME URL:LINE:COLUMN`, where the column may be missing. `None` if the line is.
    pub fn from_name_and_place(text: &str, redactor: &Redactor) -> Option<Self> {
        split_number(text).filter(|(rest, _)| rest.contains(' '))?;
        Some(Self { tier: None, ..script(&format!("~{text}"), false, redactor) })
    }

    /// `None` if the name has none of V8's forms.
    pub fn from_v8_name(name: &str, redactor: &Redactor) -> Option<Self> {
        // `RegExp.< src: 'SOURCE' flags: 'FLAGS'`, in some versions with `>`.
        if let Some(rest) = name.strip_prefix("RegExp.") {
            let rest = rest.split_once(" src: '").map_or(rest, |(_, rest)| rest);
            let (source, flags) = rest.rsplit_once("' flags: '").unwrap_or((rest, ""));
            return Some(regexp(&format!("/{source}/{}", flags.trim_end_matches('\'')), redactor));
        }
        let (tag, rest) = name.split_once(':')?;
        Some(match tag {
            // A C++ scope, such as `Script::Run`.
            _ if rest.starts_with(':') && tag != "RegExp" => return None,
            "RegExp" => regexp(&format!("/{rest}/"), redactor),
            "BytecodeHandler" => scrubbed(FrameKind::Handler, rest, redactor),
            "Builtin" => scrubbed(FrameKind::Builtin, rest, redactor),
            _ if STUB_TAGS.contains(&tag) => scrubbed(FrameKind::Stub, rest, redactor),
            _ if SCRIPT_TAGS.contains(&tag) => {
                let cut_off = name.len() + 4 > NAME_BUFFER_BYTES;
                wasm(rest).unwrap_or_else(|| script(rest, cut_off, redactor))
            }
            _ => return None,
        })
    }
}

impl Redactor {
    /// Text that may have URLs among its words.
    pub fn words(&self, text: &str) -> String {
        scrubbed(FrameKind::Unknown, text, self).name
    }
}

pub(crate) fn regexp(literal: &str, redactor: &Redactor) -> Frame {
    let (name, redacted_hash) = redactor.secret(literal);
    Frame { name, redacted_hash, ..Frame::unnamed(FrameKind::Regexp) }
}

/// A name may hold URLs too: a page can call a function after one, and a map line that it forges
/// with a newline ends in one.
fn scrubbed(kind: FrameKind, name: &str, redactor: &Redactor) -> Frame {
    let (plain, body) = name
        .split_at(url_starts(name).find(|start| has_body(&name[*start..])).unwrap_or(name.len()));
    let scrub = |word: &str| if is_url(word) { redactor.url(word).0 } else { word.to_owned() };
    let words: Vec<_> = plain.split(' ').map(scrub).collect();
    Frame::named(kind, &(words.join(" ") + &redactor.url(body).0))
}

/// `NAME-INDEX-TIER`
fn wasm(text: &str) -> Option<Frame> {
    let (text, tier) = text.rsplit_once('-')?;
    let tier = match tier {
        "liftoff" => Tier::Liftoff,
        "turbofan" => Tier::Turbofan,
        _ => return None,
    };
    let (name, index) = text.rsplit_once('-')?;
    index.parse::<u32>().ok()?;
    // A script's name that was cut off might end the same way, and must be redacted.
    if url_starts(name).next().is_some() {
        return None;
    }
    let name = if name.is_empty() { &format!("{}{index}]", Frame::WASM_BY_INDEX) } else { name };
    Some(Frame { tier: Some(tier), ..Frame::named(FrameKind::Wasm, name) })
}

/// `MARK NAME URL:LINE:COLUMN`, with a space before the URL only.
fn script(text: &str, cut_off: bool, redactor: &Redactor) -> Frame {
    // No mark means an interpreted function that may never be optimized.
    let (text, tier) = TIER_MARKS
        .iter()
        .find_map(|(mark, tier)| Some((text.strip_prefix(mark)?, *tier)))
        .unwrap_or((text, Tier::Interpreted));

    let (text, line, column) = split_place(text).filter(|_| !cut_off).unwrap_or((text, 0, 0));
    let last_word = || text.rfind(' ').filter(|_| line > 0 || cut_off).map(|space| space + 1);
    let (name, url) = match find_url(text).or_else(last_word) {
        Some(start) => (&text[..start - 1], &text[start..]),
        None => (text, ""),
    };
    Frame { line, column, tier: Some(tier), ..Frame::of_function(name, url, redactor) }
}

/// `TEXT:LINE:COLUMN`. A column that is missing is zero.
pub(crate) fn split_place(text: &str) -> Option<(&str, u32, u32)> {
    let (rest, last) = split_number(text)?;
    Some(split_number(rest).map_or((rest, last, 0), |(rest, line)| (rest, line, last)))
}

fn split_number(text: &str) -> Option<(&str, u32)> {
    let (rest, digits) = text.rsplit_once(':')?;
    Some((rest, digits.parse().ok()?))
}

/// Names may hold spaces and look like URLs. So may the body of a `data:` URL, but the rest of
/// any other URL does not.
fn find_url(text: &str) -> Option<usize> {
    url_starts(text).find(|start| has_body(&text[*start..])).or_else(|| url_starts(text).last())
}

/// The places, after a space, where a URL or a path may begin.
fn url_starts(text: &str) -> impl Iterator<Item = usize> {
    let starts = text.match_indices(' ').map(|(space, _)| space + 1);
    starts.filter(|start| is_url(text[*start..].split(' ').next().unwrap_or_default()))
}

fn is_url(word: &str) -> bool {
    // Runtimes put prefixes such as `py::main:` before a path.
    let has_path = word.starts_with('/') && word[1..].contains('/');
    let slashes = [":/", ":\\", "%2F", "%2f", "%252"];
    // Every new name passes here, and searching its bytes is far quicker than decoding its characters.
    let has_sign = memchr::memchr2(b':', b'%', word.as_bytes()).is_some();
    has_path || has_sign && slashes.iter().any(|it| word.contains(it)) || has_body(word)
}

fn has_body(url: &str) -> bool {
    let starts_with = |scheme: &&str| {
        url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    ["data:", "javascript:"].iter().any(starts_with)
}
