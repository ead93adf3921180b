//! One script's source map.
//!
//! V8 places a function at its parameters, and a map names identifiers, not functions. So a
//! function's own name is that of the identifier which stands just before, where its minified name must be.

use crate::profile::{Frame, Position, Redactor};
use foldhash::HashSet;
use sourcemap::{SourceMap, Token};

/// What may stand between a minified function's name and its place.
const BETWEEN: [&str; 7] =
    ["", "=", "=function", "=function*", "=async function", "{constructor", " = function"];
/// A place that lies further than this behind a mapping is in code that the map does not cover.
const MAX_DISTANCE: u32 = 64;
/// Fewer functions can't tell against a map.
const WITNESSES: usize = 3;

pub struct ScriptMap(pub SourceMap);

impl ScriptMap {
    /// The last at or before a line and a column, which count from 1.
    fn token(&self, line: u32, column: u32) -> Option<Token<'_>> {
        let (line, column) = (line.checked_sub(1)?, column.checked_sub(1)?);
        let token = self.0.lookup_token(line, column)?;
        (token.get_dst_line() == line
            && column.saturating_sub(token.get_dst_col()) <= MAX_DISTANCE
            && token.has_source())
        .then_some(token)
    }

    /// The part of a name such as `get size` or `a.b.c` that is in the script just before the function.
    fn identifier(frame: &Frame) -> &str {
        frame.name.rsplit([' ', '.']).next().unwrap_or_default()
    }

    /// The mapping of the function's name.
    fn name_token(&self, frame: &Frame) -> Option<Token<'_>> {
        let length = Some(Self::identifier(frame).encode_utf16().count() as u32)
            .filter(|length| *length > 0)?;
        BETWEEN.iter().find_map(|between| {
            let start = frame.column.checked_sub(length + between.len() as u32)?;
            // No other mapping may start within the name.
            let token = self.token(frame.line, start + length - 1)?;
            // A minifier that leaves a name as it is need not repeat it.
            let may_be_it = token.has_name() || length > 2;
            (token.get_dst_col() + 1 == start && may_be_it && self.is_a_definition(&token))
                .then_some(token)
        })
    }

    /// As far as the map has the source's text.
    fn is_a_definition(&self, token: &Token<'_>) -> bool {
        let Some(source) = token.get_source_view() else { return true };
        let line = source.get_line(token.get_src_line()).unwrap_or_default();
        let units =
            Vec::from_iter(line.encode_utf16().skip(token.get_src_col() as usize).take(256));
        let text = String::from_utf16_lossy(&units);
        let rest =
            text.trim_start_matches(|sign: char| sign.is_alphanumeric() || "_$#".contains(sign));
        let is_followed_well = ["(", "=", ":", "<", "{", "?", "extends", "implements"]
            .iter()
            .any(|next| rest.trim_start().starts_with(next));
        rest.len() < text.len() && (is_followed_well || rest.trim().is_empty())
    }

    /// Whether most of the functions that have a name are where the map has one.
    pub fn fits<'a>(&self, frames: impl Iterator<Item = &'a Frame>) -> bool {
        let functions =
            HashSet::from_iter(frames.filter(|frame| !frame.name.is_empty()).map(Frame::function));
        let found = functions.iter().filter(|frame| self.name_token(frame).is_some()).count();
        let is_covered =
            functions.iter().any(|frame| self.token(frame.line, frame.column).is_some());
        functions.is_empty()
            || is_covered && (functions.len() < WITNESSES || 2 * found > functions.len())
    }

    /// What the map does not cover stays as it is, and so does a name that it does not have.
    pub fn restore(&self, frame: &mut Frame, redactor: &Redactor) {
        let place = |token: Token<'_>| {
            let (url, hash) = redactor.url(token.get_source().unwrap_or_default());
            (
                Position {
                    url,
                    line: token.get_src_line().saturating_add(1),
                    column: token.get_src_col().saturating_add(1),
                },
                hash,
            )
        };
        let name = self.name_token(frame);
        // A script's top level has no source of its own.
        let is_top_level = frame.name.is_empty() && (frame.line, frame.column) == (1, 1);
        let Some(token) =
            name.or_else(|| self.token(frame.line, frame.column)).filter(|_| !is_top_level)
        else {
            return;
        };
        if let Some(position) = frame.position.take_if(|position| position.url == frame.url) {
            frame.position = self.token(position.line, position.column).map(|token| place(token).0);
        }
        if let Some(own) = name.and_then(|token| token.get_name()) {
            let accessor = ["get ", "set "].into_iter().find(|word| frame.name.starts_with(word));
            frame.name = format!("{}{}", accessor.unwrap_or_default(), redactor.words(own));
        }
        (
            Position { url: frame.url, line: frame.line, column: frame.column },
            frame.redacted_hash,
        ) = place(token);
    }
}
