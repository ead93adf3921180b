//! Tells tokens and e-mail addresses from the ordinary words of a path.

use std::borrow::Cow;

const REDACTED: &str = "[redacted]";
/// A bundler puts a hash into the name of such a file.
const CODE_ENDINGS: [&str; 12] =
    ["js", "mjs", "cjs", "jsx", "ts", "mts", "tsx", "vue", "svelte", "wasm", "css", "map"];
/// A folder or a key with such a name is followed by a secret.
const SECRET_NAMES: [&str; 14] = [
    "token",
    "secret",
    "session",
    "sessid",
    "sid",
    "key",
    "auth",
    "password",
    "passwd",
    "pwd",
    "sig",
    "signature",
    "jwt",
    "hmac",
];
/// JSON Web Tokens begin with the first. The others are those of well-known services.
const TOKEN_PREFIXES: [&str; 11] = [
    "eyJ",
    "sk_live_",
    "sk_test_",
    "ghp_",
    "gho_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
];
const SHORTEST_TOKEN: usize = 16;
const SHORTEST_ANNOUNCED_TOKEN: usize = 6;

/// `previous` is the segment before it.
pub fn without_secrets<'a>(segment: &'a str, previous: &str) -> Cow<'a, str> {
    let is_announced = is_secret_name(previous)
        && segment.len() >= SHORTEST_ANNOUNCED_TOKEN
        && segment.contains(|sign: char| sign.is_ascii_digit())
        && !segment.contains(['.', '%', ':']);
    if is_announced {
        return REDACTED.into();
    }
    let mut equals = segment.match_indices('=').map(|(place, _)| place);
    let value = equals.find(|place| is_secret_name(&segment[..*place])).map(|place| place + 1);
    let (plain, value) = segment.split_at(value.unwrap_or(segment.len()));
    let is_boundary = |sign: char| !sign.is_alphanumeric() && !"-_.+@%".contains(sign);
    if value.is_empty() && !plain.split(is_boundary).any(is_secret) {
        return segment.into();
    }
    let words = plain.split_inclusive(is_boundary).flat_map(|word_and_boundary| {
        let word = word_and_boundary.strip_suffix(is_boundary).unwrap_or(word_and_boundary);
        [if is_secret(word) { REDACTED } else { word }, &word_and_boundary[word.len()..]]
    });
    words.chain((!value.is_empty()).then_some(REDACTED)).collect()
}

fn is_secret_name(name: &str) -> bool {
    let name = name.strip_suffix('s').unwrap_or(name).as_bytes();
    let ends_with = |ending: &&str| {
        let start = name.len().checked_sub(ending.len());
        start.is_some_and(|start| name[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    SECRET_NAMES.iter().any(ends_with)
}

/// A word that is still encoded is judged once it is decoded.
fn is_secret(word: &str) -> bool {
    let code = word.rsplit_once('.').filter(|(_, ending)| CODE_ENDINGS.contains(ending));
    let stem = code.map_or(word, |(stem, _)| stem);
    let is_token = || {
        TOKEN_PREFIXES.iter().any(|prefix| stem.starts_with(prefix)) && stem.len() > SHORTEST_TOKEN
            || code.is_none() && word.split(['.', '@']).any(looks_random)
    };
    !word.contains('%') && (is_email_address(stem) || word.len() >= SHORTEST_TOKEN && is_token())
}

/// `react@18.2.0`, `logo@2x.png` and `chart@latest.min` are none.
fn is_email_address(word: &str) -> bool {
    let Some((_, domain)) = word.rsplit_once('@').filter(|(name, _)| !name.is_empty()) else {
        return false;
    };
    let Some((host, ending)) = domain.rsplit_once('.') else { return false };
    let is_version = host.starts_with(|first: char| first.is_ascii_digit())
        && (host.len() <= 2 || host.contains('.'));
    !is_version && ending != "min" && ending.len() >= 2 && ending.starts_with(char::is_alphabetic)
}

/// Names are made of words, so they seldom change between digits and letters or begin a capital,
/// and a third of their letters are vowels.
fn looks_random(text: &str) -> bool {
    let bytes = text.as_bytes();
    let count = |is_it: fn(&u8) -> bool| bytes.iter().filter(|byte| is_it(byte)).count();
    let (letters, digits) = (count(u8::is_ascii_alphabetic), count(u8::is_ascii_digit));
    let vowels = count(|byte| b"aeiouAEIOU".contains(byte));
    let changes = bytes.array_windows().filter(|[one, next]| {
        one.is_ascii_alphanumeric()
            && next.is_ascii_alphanumeric()
            && (one.is_ascii_digit() != next.is_ascii_digit()
                || one.is_ascii_lowercase() && next.is_ascii_uppercase())
    });
    let longest_run = text.split(['-', '_', '+']).map(str::len).max().unwrap_or(0);
    let is_hexadecimal = count(u8::is_ascii_hexdigit) == letters + digits && letters + digits >= 24;
    letters + digits >= SHORTEST_TOKEN
        && (is_hexadecimal
            || 4 * changes.count() >= letters + digits
            || longest_run >= 20 && (4 * vowels < letters || 4 * digits >= letters))
}
