//! One script's source map.
//!
//! V8 places a function at its parameters, and a map names identifiers, not functions. So a function's
//! own name is read from its source's text. In a map without that, it is the name of the identifier
//! which stands just before, where its minified name must be.

use super::header::Header;
use crate::profile::{Frame, Position, Redactor};
use foldhash::HashSet;
use sourcemap::{SourceMap, Token};

/// What may stand between a minified function's name and its place.
const BETWEEN: [&str; 7] =
    ["", "=", "=function", "=function*", "=async function", "{constructor", " = function"];
/// A place that lies further than this behind a mapping is in code that the map does not cover.
const MAX_DISTANCE: u32 = 64;
/// A source with longer lines is minified itself, and each look into it would take long.
const MAX_SOURCE_COLUMN: u32 = 4096;
const INFERENCE_REACH: usize = 256;
const MAX_NAME_BYTES: usize = 4096;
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

    /// The function's own name, unless it is to keep the one that it has, and its source's file, line and column from 0.
    fn declaration(&self, frame: &Frame) -> Option<(Option<&str>, Token<'_>, [u32; 2])> {
        let starting_at = |column: u32| {
            self.token(frame.line, column).filter(|token| token.get_dst_col() + 1 == column)
        };
        // With no parameters, only the header's first word may have a mapping.
        let before = frame.column.checked_sub(1).and_then(|column| self.token(frame.line, column));
        let first = starting_at(frame.column).or(starting_at(frame.column.saturating_add(1)));
        let token = first.or(before).filter(|token| token.get_src_col() <= MAX_SOURCE_COLUMN)?;
        let view = self.0.get_source_view(token.get_src_id())?;
        let (source, line) = (view.source(), view.get_line(token.get_src_line())?);
        let line_start = line.as_ptr().addr().checked_sub(source.as_ptr().addr())?;
        let mut units = 0;
        let (offset, _) = line.char_indices().find(|(_, sign)| {
            units += sign.len_utf16();
            units > token.get_src_col() as usize
        })?;
        let Header { name, start } = Header::at(source, line_start + offset)?;

        let breaks = |text: Option<&str>| text.unwrap_or_default().matches('\n').count() as u32;
        let (up, down) = (source.get(start..line_start), source.get(line_start..start));
        let line = token.get_src_line().saturating_sub(breaks(up)).saturating_add(breaks(down));
        let column = source[..start].rsplit('\n').next()?.encode_utf16().count() as u32;
        // V8 infers a name from the code around a function, which is of use only if that was not minified.
        let (inferred, before) = (Self::identifier(frame), &source[..start]);
        let near = &before[before.floor_char_boundary(start.saturating_sub(INFERENCE_REACH))..];
        let is_kept = inferred.len() > 2 && near.contains(inferred);
        Some((name.or((!is_kept).then_some("")), token, [line, column]))
    }

    /// As far as the map has the source's text.
    fn is_a_definition(&self, token: &Token<'_>) -> bool {
        let source = token.get_source_view().filter(|_| token.get_src_col() <= MAX_SOURCE_COLUMN);
        let Some(source) = source else { return true };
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
        let is_found =
            |it: &&Frame| self.declaration(it).is_some() || self.name_token(it).is_some();
        let found = functions.iter().filter(is_found).count();
        let is_covered =
            functions.iter().any(|frame| self.token(frame.line, frame.column).is_some());
        functions.is_empty()
            || is_covered && (functions.len() < WITNESSES || 2 * found > functions.len())
    }

    /// What the map does not cover stays as it is, and so does a name that it does not have.
    pub fn restore(&self, frame: &mut Frame, redactor: &Redactor) {
        let place = |token: Token<'_>, [line, column]: [u32; 2]| {
            let (url, hash) = redactor.url(token.get_source().unwrap_or_default());
            (Position { url, line: line.saturating_add(1), column: column.saturating_add(1) }, hash)
        };
        let start = |token: Token<'_>| [token.get_src_line(), token.get_src_col()];
        let by_name = || self.name_token(frame).map(|it| (it.get_name(), it, start(it)));
        let by_place = || self.token(frame.line, frame.column).map(|it| (None, it, start(it)));
        // A script's top level has no source of its own.
        let is_top_level = frame.name.is_empty() && (frame.line, frame.column) == (1, 1);
        let found = self.declaration(frame).or_else(by_name).or_else(by_place);
        let Some((name, token, at)) = found.filter(|_| !is_top_level) else { return };
        if let Some(position) = frame.position.take_if(|position| position.url == frame.url) {
            let token = self.token(position.line, position.column);
            frame.position = token.map(|token| place(token, start(token)).0);
        }
        if let Some(own) = name {
            let accessor = ["get ", "set "].into_iter().find(|word| frame.name.starts_with(word));
            let own = redactor.words(&own[..own.floor_char_boundary(MAX_NAME_BYTES)]);
            frame.name = format!("{}{own}", accessor.unwrap_or_default());
        }
        (
            Position { url: frame.url, line: frame.line, column: frame.column },
            frame.redacted_hash,
        ) = place(token, at);
    }
}
