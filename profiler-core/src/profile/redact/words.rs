//! Tells tokens and e-mail addresses from the ordinary words of a path.

use std::borrow::Cow;

const REDACTED: &str = "[redacted]";
/// A bundler puts a hash into the name of such a file.
const CODE_ENDINGS: [&str; 13] = [
    "js", "mjs", "cjs", "jsx", "ts", "mts", "tsx", "vue", "svelte", "wasm", "css", "map", "bundle",
];
/// A folder or a key whose name ends so is followed by a secret.
const SECRET_NAMES: [&str; 11] = [
    "token",
    "secret",
    "session",
    "sessid",
    "sessionid",
    "password",
    "passwd",
    "apikey",
    "accesskey",
    "signature",
    "hmac",
];
/// These are also ordinary folders, and the ends of other words.
const SHORT_SECRET_NAMES: [&str; 6] = ["sid", "key", "auth", "pwd", "sig", "jwt"];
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
/// With no digit, a shorter one is taken for a word, as in `/token/refresh`.
const SHORTEST_ANNOUNCED_LETTERS: usize = 12;

/// How surely a name is followed by a secret.
#[derive(PartialEq, PartialOrd)]
enum Announcement {
    None,
    Weak,
    Strong,
}

/// `previous` is the segment before it.
pub fn without_secrets<'a>(segment: &'a str, previous: &str) -> Cow<'a, str> {
    if is_announced(segment, announcement(previous)) {
        return REDACTED.into();
    }
    let is_assignment = |(place, sign): &(usize, &str)| {
        let (name, value) = (announcement(&segment[..*place]), &segment[place + 1..]);
        if *sign == "=" { name > Announcement::None } else { is_announced(value, name) }
    };
    let value = segment.match_indices(['=', ':']).find(is_assignment).map(|(place, _)| place + 1);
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

fn announcement(name: &str) -> Announcement {
    let end = name.floor_char_boundary(name.len().saturating_sub(SHORTEST_TOKEN));
    let (name, singular) = (&name[end..], name[end..].trim_end_matches('s'));
    let letters = singular.replace(['-', '_'], "").to_ascii_lowercase();
    let ends_with_word = |word: &&str| {
        let before = singular.get(..singular.len().wrapping_sub(word.len()));
        before.filter(|_| letters.ends_with(word)).is_some_and(|before| {
            !before.ends_with(char::is_lowercase)
                || singular[before.len()..].starts_with(char::is_uppercase)
        })
    };
    match SECRET_NAMES.iter().any(|ending| letters.ends_with(ending)) {
        true if name == singular => Announcement::Strong,
        is_plural if is_plural || SHORT_SECRET_NAMES.iter().any(ends_with_word) => {
            Announcement::Weak
        }
        _ => Announcement::None,
    }
}

/// After a weak announcement, `oauth2` and `2024-keynote` stay, and `a1b2c3` does not.
fn is_announced(value: &str, announcement: Announcement) -> bool {
    let is_plain = |sign: char| sign.is_ascii_alphanumeric() || "-_.+~".contains(sign);
    let has_digit = || value.contains(|sign: char| sign.is_ascii_digit());
    let may_be_one = announcement > Announcement::None && value.len() >= SHORTEST_ANNOUNCED_TOKEN;
    may_be_one
        && value.chars().all(is_plain)
        && code_stem(value).is_none()
        && !value.ends_with(".html")
        && match announcement {
            Announcement::Strong => {
                has_digit()
                    || value.len() >= SHORTEST_ANNOUNCED_LETTERS && !value.contains(['-', '_'])
            }
            _ => changes(value) >= 2 && has_digit(),
        }
}

/// The name of a file of code, without endings such as `.wasm.br`.
fn code_stem(word: &str) -> Option<&str> {
    let is_code = |(dot, _): &(usize, &str)| {
        word[dot + 1..].split('.').next().is_some_and(|ending| CODE_ENDINGS.contains(&ending))
    };
    word.match_indices('.').find(is_code).map(|(dot, _)| &word[..dot])
}

/// A word that is still encoded is judged once it is decoded.
fn is_secret(word: &str) -> bool {
    let code = code_stem(word);
    let stem = code.unwrap_or(word);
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
    let after_number =
        host.trim_start_matches('v').strip_prefix(|first: char| first.is_ascii_digit());
    let is_version = after_number
        .map(|rest| rest.trim_start_matches(|it: char| it.is_ascii_digit()))
        .is_some_and(|rest| {
            rest == "x"
                || rest.strip_prefix('.').is_some_and(|minor| {
                    minor.starts_with(|it: char| it.is_ascii_digit() || it == 'x')
                })
        });
    !is_version && ending != "min" && ending.len() >= 2 && ending.starts_with(char::is_alphabetic)
}

/// Names are made of words, so they seldom change between digits and letters or begin a capital,
/// and a third of their letters are vowels.
fn looks_random(text: &str) -> bool {
    let bytes = text.as_bytes();
    let count = |is_it: fn(&u8) -> bool| bytes.iter().filter(|byte| is_it(byte)).count();
    let (letters, digits) = (count(u8::is_ascii_alphabetic), count(u8::is_ascii_digit));
    let vowels = count(|byte| b"aeiouAEIOU".contains(byte));
    let longest_run = text.split(['-', '_', '+']).map(str::len).max().unwrap_or(0);
    let is_hexadecimal = count(u8::is_ascii_hexdigit) == letters + digits && letters + digits >= 24;
    letters + digits >= SHORTEST_TOKEN
        && (is_hexadecimal
            || 4 * changes(text) >= letters + digits
            || longest_run >= 20 && (4 * vowels < letters || 4 * digits >= letters))
}

/// How often it changes between digits and letters, or begins a capital.
fn changes(text: &str) -> usize {
    let is_change = |[one, next]: &&[u8; 2]| {
        one.is_ascii_alphanumeric()
            && next.is_ascii_alphanumeric()
            && (one.is_ascii_digit() != next.is_ascii_digit()
                || one.is_ascii_lowercase() && next.is_ascii_uppercase())
    };
    text.as_bytes().array_windows().filter(is_change).count()
}
