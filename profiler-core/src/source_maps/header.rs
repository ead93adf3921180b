//! Reads a function's name from its source's text, given a place in its header. A map names
//! identifiers only, and a minifier may have dropped the function's own.

/// How far a list of parameters, or a class up to its constructor, is followed.
const REACH: usize = 64 << 10;
const LONGEST_TYPE: usize = 512;
const MODIFIERS: [&str; 10] = [
    "export",
    "const",
    "let",
    "var",
    "static",
    "public",
    "private",
    "protected",
    "readonly",
    "override",
];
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
    let closes = |byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    };
    let end = text.starts_with('(').then(|| text.bytes().take(REACH).position(closes)).flatten();
    end.is_some_and(|end| {
        ["{", "=>", ":"].iter().any(|next| text[end + 1..].trim_start().starts_with(next))
    })
}

/// Whether it is one whole type of TypeScript's.
fn is_a_type(text: &str) -> bool {
    let mut depth = 0;
    let is_sound = text.replace("=>", "").chars().all(|sign| {
        depth += i32::from("<({[".contains(sign)) - i32::from(">)}]".contains(sign));
        depth > 0 || depth == 0 && !",;=:".contains(sign)
    });
    is_sound && depth == 0
}

/// Without TypeScript's parameters for types at its end.
fn without_generics(text: &str) -> Option<&str> {
    if !text.ends_with('>') || text.ends_with("=>") {
        return Some(text);
    }
    let near = text.floor_char_boundary(text.len().saturating_sub(LONGEST_TYPE));
    let mut starts = text[near..].rmatch_indices('<').map(|(at, _)| near + at);
    starts.find(|start| is_a_type(&text[*start..])).map(|start| &text[..start])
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
    let near = &text[text.floor_char_boundary(text.len().saturating_sub(LONGEST_TYPE))..];
    let line = near.rsplit('\n').next()?;
    // In TypeScript a type may stand between the name and the sign.
    if let Some((start, type_text)) = line.split_once(':')
        && let (words, name) = last_word(start.trim_end_matches(['?', '!']))
        && words.split_whitespace().all(|word| MODIFIERS.contains(&word))
        && is_a_type(type_text)
    {
        return Some((&text[..text.len() - line.len() + words.len()], name));
    }
    let (before, name) = last_word(text);
    let may_be_a_type = line.rsplit([';', '{', '(', ',']).next()?.contains(':')
        || before.trim_end().ends_with([':', '|', '&', '>']);
    (!may_be_a_type).then_some((before, name))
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
        let head = source[..parameters].trim_end_matches([' ', '\t']);
        let text = without_generics(head.trim_end())?;
        let (before, word) = last_word(text.trim_end_matches('*'));
        let named = match word {
            "" | "async" => binding(text),
            // It is the end of a comment or of a statement.
            _ if head.ends_with(['\n', '\r']) => None,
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
            ("const load: Map<K, V> = (^url) => {", Some(Some("load"))),
            ("const Button: FC<{ caption: string }> = (^props) => {", Some(Some("Button"))),
            ("const load: (url: string) => void = (^url) => {", Some(Some("load"))),
            ("function pick<T extends Record<string, unknown>>(^all) {", Some(Some("pick"))),
            ("function save(^order) { return send({ order }); }", Some(Some("save"))),
            ("const toRow = (^item) => ({ id: 1 })", Some(Some("toRow"))),
            ("case LOAD: handler = ^() => {", anonymous),
            ("const first = 1, load: Loader = (^url) => {", anonymous),
            ("run(\n  // refresh the cart\n  (^x, y) => {", anonymous),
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
            source in "(class |constructor|function|async|é|[a(){}<>=:,;*?\\n ]|=>){0,24}",
            place in 0..40_usize,
        ) {
            if let Some(Header { name: Some(name), start }) = Header::at(&source, place) {
                prop_assert!(source[start..].starts_with(name));
            }
        }
    }
}
