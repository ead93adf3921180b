//! Reads a function's name from its source's text, given a place in its header. A map names
//! identifiers only, and a minifier may have dropped the function's own.

/// How far a list of parameters, or a class up to its constructor, is followed.
const REACH: usize = 64 << 10;
/// Their brackets look like a method's.
const STATEMENTS: [&str; 6] = ["if", "for", "while", "switch", "catch", "with"];
/// An arrow function may follow these.
const BEFORE_A_VALUE: [&str; 6] = ["return", "await", "yield", "default", "else", "do"];

/// Each place is a count of bytes.
#[derive(Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// `None` if the function is anonymous.
    pub name: Option<&'a str>,
    /// Of the name, or else of the parameters.
    pub start: usize,
}

fn is_in_a_name(sign: char) -> bool {
    sign.is_alphanumeric() || "_$#".contains(sign)
}

/// The text before its last word, and that word. Both may be empty.
fn last_word(text: &str) -> (&str, &str) {
    let text = text.trim_end();
    text.split_at(text.trim_end_matches(is_in_a_name).len())
}

fn without_word<'a>(text: &'a str, word: &str) -> &'a str {
    Some(last_word(text)).filter(|(_, last)| *last == word).map_or(text, |(before, _)| before)
}

/// As in `x => x + 1`.
fn is_lone_parameter(text: &str) -> bool {
    let rest = text.trim_start_matches(is_in_a_name);
    rest.len() < text.len() && rest.trim_start().starts_with("=>")
}

/// Whether it starts with brackets that a body or a type follows, unlike those of a call.
fn is_list_of_parameters(text: &str) -> bool {
    let mut depth = 0;
    let end = text.bytes().take(REACH).position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    });
    end.filter(|end| *end > 0).is_some_and(|end| {
        ["{", "=>", ":"].iter().any(|next| text[end + 1..].trim_start().starts_with(next))
    })
}

/// Where the parameters start. The place may be at them, at the first of them, or at any word before them.
fn parameters(source: &str, place: usize) -> Option<usize> {
    let (before, mut rest) = source.split_at_checked(place)?;
    let bracket = before.trim_end().strip_suffix('(').map(str::len);
    let is_at_header = |text: &str| is_lone_parameter(text) || is_list_of_parameters(text);
    // The longest header is `static async function* name`.
    for _ in 0..5 {
        if is_at_header(rest) {
            return Some(source.len() - rest.len());
        }
        rest = rest.trim_start_matches(is_in_a_name).trim_start_matches([' ', '*']);
    }
    bracket.filter(|start| is_list_of_parameters(&source[*start..]))
}

/// The variable or property that the text assigns to as it ends, with the text before that.
fn binding(text: &str) -> Option<(&str, &str)> {
    let text = without_word(text, "async").trim_end();
    if let Some((before, key)) = text.strip_suffix(':').map(last_word) {
        return before.trim_end().ends_with(['{', ',']).then_some((before, key));
    }
    let text = text.strip_suffix('=')?;
    let line = text.rsplit(['\n', ';', ',', '{', '(']).next()?;
    // In TypeScript a type may stand between the name and the sign.
    let (before, name) =
        last_word(&text[..text.len() - line.len() + line.find(':').unwrap_or(line.len())]);
    Some((before, name)).filter(|_| !before.trim_end().ends_with(['<', '|', '&', '>', ']', ')']))
}

/// The name of the class whose body the text ends in, with the text before that name.
fn class_around(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let distance = text.bytes().rev().take(REACH).position(|byte| {
        depth += i32::from(byte == b'}') - i32::from(byte == b'{');
        depth < 0
    })?;
    let head = &text[..text.len() - distance - 1];
    let statement = head.rfind([';', '}', '{']).unwrap_or(0);
    let is_keyword = |at: &usize| last_word(&head[..at + "class".len()]).1 == "class";
    let at = head.rmatch_indices("class ").map(|(at, _)| at).find(is_keyword)?;
    let rest = head[at + "class".len()..].trim_start();
    match &rest[..rest.len() - rest.trim_start_matches(is_in_a_name).len()] {
        _ if at < statement => None,
        "" | "extends" => binding(&head[..at]),
        name => Some((&head[..head.len() - rest.len()], name)),
    }
}

impl<'a> Header<'a> {
    /// `None` unless a function's header is there.
    pub fn at(source: &'a str, place: usize) -> Option<Self> {
        let parameters = parameters(source, place)?;
        let mut text = source[..parameters].trim_end();
        // These are TypeScript's parameters for types.
        if text.ends_with('>') && !text.ends_with("=>") {
            text = &text[..text.rfind('<')?];
        }
        let (before, word) = last_word(text.trim_end_matches('*'));
        let named = match word {
            "" | "async" => binding(text),
            "function" => binding(before),
            "constructor" => class_around(before),
            _ if STATEMENTS.contains(&word) => return None,
            _ if BEFORE_A_VALUE.contains(&word) => None,
            _ => Some((before, word)),
        };
        let named = named.filter(|(_, name)| name.starts_with(|sign: char| !sign.is_numeric()));
        Some(Self {
            name: named.map(|(_, name)| name),
            start: named.map_or(parameters, |(before, _)| before.len()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Header;
    use proptest::prelude::*;

    #[test]
    fn a_function_has_its_own_name_or_none_and_never_a_neighbours() {
        let (anonymous, no_function) = (Some(None), None);
        for (text, name) in [
            ("export async function* load(^url) {", Some(Some("load"))),
            ("^function load() {", Some(Some("load"))),
            ("function first<T>(^items: T[]): T {", Some(Some("first"))),
            ("const load: Map<K> = ^async (url) => {", Some(Some("load"))),
            ("const load: Map<K, V> = (^url) => {", anonymous),
            ("a.b.load = ^function () {", Some(Some("load"))),
            ("{ a: 1, load: ^url => {", Some(Some("load"))),
            ("class Cart extends Base { a() {} constructor(^items) {", Some(Some("Cart"))),
            ("const Cart = class { constructor(^items) {", Some(Some("Cart"))),
            ("items.map(^item => item.id)", anonymous),
            ("items.map(^function (item) {", anonymous),
            ("items.map((^item) => item.id)", anonymous),
            ("const load = isOn ? other : (^url) => {", anonymous),
            ("same == ^function () {", anonymous),
            ("const add = (a) => (^b) => a + b", anonymous),
            ("return (^url) => {", anonymous),
            ("if (^isOn) {", no_function),
            ("load(^url);", no_function),
        ] {
            let source = text.replace('^', "");
            let header = Header::at(&source, text.find('^').unwrap());
            assert_eq!(header.map(|it| it.name), name, "{text}");
        }
    }

    proptest! {
        #[test]
        fn a_name_is_always_text_of_the_source_at_its_start(
            source in "(class |constructor|function|async|é|[a(){}<>=:,;* ]|=>){0,24}",
            place in 0..40_usize,
        ) {
            if let Some(Header { name: Some(name), start }) = Header::at(&source, place) {
                prop_assert!(source[start..].starts_with(name));
            }
        }
    }
}
