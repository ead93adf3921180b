//! Takes a URL or a path apart, however it is spelled, and leaves out the parts that are secret.

use super::{
    home::{self, SLASHES, Start},
    words,
};
use percent_encoding::percent_decode_str;
use std::cell::RefCell;

/// A URL inside another's query inside a tool's own URL is encoded three times.
const MAX_ENCODINGS: usize = 8;
const MAX_REMEMBERED_BYTES: usize = 4096;
const WEB_SCHEMES: [&str; 5] = ["http", "https", "ws", "wss", "ftp"];
/// Vite, Karma and Nuxt serve files by their whole paths under these.
const FILE_ROUTES: [&str; 3] = ["@fs", "absolute", "_nuxt"];

pub fn without_secrets(url: &str) -> String {
    thread_local! {
        /// The last URL and what is shown of it. Each function of a script comes with the same one.
        static LAST: RefCell<(String, String)> = RefCell::default();
    }
    if url.is_empty() {
        return String::new();
    } else if url.len() > MAX_REMEMBERED_BYTES {
        return without_secrets_in_any_encoding(url);
    }
    LAST.with_borrow_mut(|last| {
        if last.0 != url {
            *last = (url.to_owned(), without_secrets_in_any_encoding(url));
        }
        last.1.clone()
    })
}

/// A URL keeps its spelling, unless a secret shows only once it is decoded.
fn without_secrets_in_any_encoding(url: &str) -> String {
    let mut shown = without_visible_secrets(url.split('#').next().unwrap_or_default());
    let mut encoded = shown.clone();
    for _ in 0..MAX_ENCODINGS {
        let decoded = percent_decode_str(&encoded).decode_utf8_lossy().into_owned();
        if decoded == encoded {
            return shown;
        }
        encoded = without_visible_secrets(&decoded);
        if encoded != decoded {
            shown = encoded.clone();
        }
    }
    shown.split('%').next().unwrap_or_default().to_owned()
}

fn without_visible_secrets(url: &str) -> String {
    // A folder may be called `C#` or `c#-guide`.
    let is_fragment = |(start, _): &(usize, &str)| {
        url[*start..].contains('=') || !url[start + 1..].starts_with(['/', '.', '-'])
    };
    let fragment = url.match_indices('#').find(is_fragment).map(|(start, _)| start);
    let url = &url[..url.find('?').into_iter().chain(fragment).min().unwrap_or(url.len())];
    let (url, body_scheme) = split_body(url);
    without_secret_segments(url) + &body_scheme
}

/// What comes before a `data:` or `javascript:` URL, and what may be shown of that URL.
fn split_body(url: &str) -> (&str, String) {
    for (colon, _) in url.match_indices(':') {
        let (before, rest) = (&url[..colon], &url[colon + 1..]);
        let outer = before.trim_end_matches(|sign: char| sign.is_ascii_alphanumeric());
        let scheme = &before[outer.len()..];
        if !outer.is_empty() && !outer.ends_with(['/', ':', '(', ';', ' ', '=']) {
            continue;
        } else if scheme.eq_ignore_ascii_case("javascript") {
            return (outer, "javascript:".to_owned());
        } else if scheme.eq_ignore_ascii_case("data") && !outer.ends_with("//") {
            let media_type = rest.split([';', ',']).next().unwrap_or_default();
            let is_plain = |sign: char| sign.is_ascii_alphanumeric() || "/+-.".contains(sign);
            let is_media_type = media_type.chars().all(is_plain)
                && ["text/", "application/", "image/"].iter().any(|it| media_type.starts_with(it));
            return (outer, format!("data:{}", if is_media_type { media_type } else { "" }));
        }
    }
    (url, String::new())
}

/// The scheme with which a segment ends, as `blob:https:` and `run (file:` do.
fn scheme_ending(segment: &str) -> Option<&str> {
    let is_boundary = |sign: char| !sign.is_ascii_alphanumeric() && !"+-.".contains(sign);
    segment.strip_suffix(':')?.rsplit(is_boundary).next()
}

/// URLs nest, so a host or the root of a file system can come after any segment.
fn without_secret_segments(url: &str) -> String {
    let (mut shown, mut rest) = (String::with_capacity(url.len()), url);
    let (mut previous, mut is_on_the_web, mut is_after_host_of_files) = ("", false, false);
    let is_blob = url.starts_with("blob:");
    while !rest.is_empty() {
        let slashes = &rest[..rest.len() - rest.trim_start_matches(SLASHES).len()];
        rest = &rest[slashes.len()..];
        let scheme = scheme_ending(previous).map(str::to_ascii_lowercase);
        let is_web_scheme = scheme.as_deref().is_some_and(|it| WEB_SCHEMES.contains(&it));
        let has_host = is_web_scheme && !slashes.is_empty()
            || slashes.len() == 2
                && (previous.is_empty() || scheme.as_ref().is_some_and(|it| it.len() > 1));
        let starts_a_path = previous.is_empty() || previous.ends_with([':', '(', ' ', ';', '=']);
        // On a web server `/home/` is a page like any other.
        let start = match () {
            () if slashes.is_empty() || is_web_scheme => None,
            () if is_on_the_web && (slashes.len() > 1 || FILE_ROUTES.contains(&previous)) => {
                Some(Start::PerhapsAtTheRoot)
            }
            () if starts_a_path || slashes.len() > 1 || is_after_host_of_files => {
                Some(Start::AtTheRoot)
            }
            () => (!is_on_the_web && previous == "..").then_some(Start::PerhapsAtTheRoot),
        };
        // A host of WSL has a folder for each distribution.
        is_after_host_of_files = previous.starts_with("wsl");
        if let Some(in_home) = start.and_then(|start| home::after_home(rest, start)) {
            shown += if starts_a_path && slashes.len() == 1 { "" } else { slashes };
            shown.push('~');
            (previous, rest, is_on_the_web) = ("~", in_home, false);
            continue;
        }
        let segment;
        (segment, rest) = rest.split_at(rest.find(SLASHES).unwrap_or(rest.len()));
        shown += slashes;
        previous = if has_host {
            is_on_the_web = is_web_scheme;
            let host = segment.rsplit('@').next().unwrap_or_default();
            shown += host.split(';').next().unwrap_or_default();
            is_after_host_of_files =
                scheme.is_none_or(|it| it == "file") || host.ends_with(".vscode-cdn.net");
            host
        } else {
            let has_parameters = |(_, rest): &(&str, &str)| is_on_the_web || rest.contains('=');
            let name = segment.split_once(';').filter(has_parameters).map_or(segment, |it| it.0);
            // The id of a blob is of no use outside its page.
            shown += &if is_blob { name.into() } else { words::without_secrets(name, previous) };
            name
        };
        // What was left out began another URL, whose secrets would not be known without its scheme.
        if segment.ends_with(':') && !shown.ends_with(':') {
            break;
        }
    }
    shown
}
