//! Reads the tables of frames and stacks.

use super::{
    CATEGORIES,
    sections::{CategoryName, Meta, ThreadTables},
    table::Table,
};
use crate::{
    format::{
        error::{Error, invalid},
        label,
    },
    profile::{Category, Frame, FrameKind, Position, Profile, Redactor, StackId, Tier, code_name},
};

pub struct Tables<'a> {
    /// The thread, or from version 60 on what the threads share.
    part: &'a ThreadTables,
    sources: &'a Table,
    pub strings: &'a [String],
    categories: &'a [CategoryName],
}

/// `NAME (URL:LINE:COLUMN)[SOURCE]`, where all but the URL and the line may be missing.
fn gecko_function(text: &str, redactor: &Redactor) -> Option<Frame> {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    let with_source = text.strip_suffix(']').and_then(|text| text.rsplit_once('['));
    let text = with_source.filter(|(_, source)| is_number(source)).map_or(text, |(text, _)| text);
    let in_brackets = text.strip_suffix(')').and_then(|text| text.split_once(" ("));
    let (name, place) =
        in_brackets.or(Some(("", text)).filter(|_| text.contains("://") && !text.contains(' ')))?;
    let (url, line, column) = code_name::split_place(place)?;
    // A script that a loader loaded is named after both.
    let url = url.rsplit(" -> ").next()?;
    Some(Frame { line, column, ..Frame::of_function(name, url, redactor) })
}

impl<'a> Tables<'a> {
    pub fn of(thread: &'a ThreadTables, shared: &'a ThreadTables, meta: &'a Meta) -> Self {
        Self {
            part: if thread.stack_table.is_some() { thread } else { shared },
            sources: &shared.sources,
            strings: thread
                .string_array
                .as_ref()
                .or(shared.string_array.as_ref())
                .map_or(&[], Vec::as_slice),
            categories: meta.categories.as_deref().unwrap_or_default(),
        }
    }

    fn text(&self, table: &Table, column: &str, row: usize) -> Option<&'a str> {
        Some(self.strings.get(table.column(column).index(row)?)?)
    }

    fn processed_function(
        &self,
        functions: &Table,
        row: usize,
        redactor: &Redactor,
    ) -> Option<Frame> {
        let (name, index) =
            (self.text(functions, "name", row)?, |column| functions.column(column).index(row));
        if index("isJS") != Some(1) {
            let (frame, resource) = (label::parse(name, redactor), index("resource"));
            let module = resource
                .and_then(|resource| self.text(&self.part.resource_table, "name", resource));
            let module = module
                .filter(|_| frame.kind == FrameKind::Native)
                .map_or(frame.module.clone(), |module| redactor.words(module));
            let is_stand_in = frame.name.strip_prefix('[').and_then(|name| name.strip_suffix(']'))
                == Some(&module);
            return Some(Frame {
                name: if is_stand_in { String::new() } else { frame.name.clone() },
                module,
                ..frame
            });
        }
        let in_sources = || self.text(self.sources, "filename", index("source")?);
        let Some(url) = self.text(functions, "fileName", row).or_else(in_sources) else {
            // samply has the place in the name.
            let frame = Frame::from_name_and_place(name, redactor);
            return Some(frame.unwrap_or_else(|| Frame::of_function(name, "", redactor)));
        };
        let [line, column] =
            ["lineNumber", "columnNumber"].map(|column| index(column).unwrap_or(0) as u32);
        Some(label::without_stand_in(Frame {
            line,
            column,
            ..Frame::of_function(name, url, redactor)
        }))
    }

    /// Also says whether it is idle.
    fn frame(&self, row: usize, redactor: &Redactor) -> Option<(Frame, bool)> {
        let index = |column| self.part.frame_table.column(column).index(row);
        let mut frame = match &self.part.func_table {
            Some(functions) => self.processed_function(functions, index("func")?, redactor)?,
            None => {
                let text = self.text(&self.part.frame_table, "location", row)?;
                gecko_function(text, redactor).unwrap_or_else(|| label::parse(text, redactor))
            }
        };
        let category = index("category").and_then(|category| self.categories.get(category));
        let name = category.map_or("", |category| &category.name);
        if frame.kind == FrameKind::Native {
            let known = CATEGORIES
                .iter()
                .find(|(_, known, _)| *known == name)
                .map(|(category, ..)| *category);
            frame.category = frame
                .category
                .or(known.filter(|known| ![Category::Other, Category::Javascript].contains(known)));
        } else if frame.kind.is_guest_code() {
            let detail =
                category.and_then(|category| category.subcategories.get(index("subcategory")?));
            frame.tier = frame.tier.or(Tier::ALL
                .into_iter()
                .find(|tier| detail.is_some_and(|detail| detail == tier.word())));
            frame.inlined = index("inlineDepth") > Some(0);
            let [line, column] = ["line", "column"].map(|column| index(column).unwrap_or(0) as u32);
            frame.position = (line > 0 && frame.kind == FrameKind::Javascript).then(|| Position {
                url: frame.url.clone(),
                line,
                column,
            });
        }
        Some((frame, name == "Idle"))
    }

    /// Each with whether it is idle.
    pub fn stacks(
        &self,
        profile: &mut Profile,
        redactor: &Redactor,
    ) -> Result<Vec<(StackId, bool)>, Error> {
        let Some(table) = &self.part.stack_table else { return Ok(Vec::new()) };
        let [frame_rows, prefixes, offsets] =
            ["frame", "prefix", "prefixOffset"].map(|name| table.column(name));
        let (mut frames, mut stacks) =
            (foldhash::HashMap::default(), Vec::<(StackId, bool)>::new());
        profile.expect_stacks(frame_rows.length());
        for row in 0..frame_rows.length() {
            let wrong = |cause| invalid(format!("stack {row} {cause}"));
            let frame_row = frame_rows.index(row).ok_or_else(|| wrong("has no frame"))?;
            let (frame, is_idle) = match frames.get(&frame_row) {
                Some(known) => *known,
                None => {
                    let found = self.frame(frame_row, redactor);
                    let (frame, is_idle) = found
                        .ok_or_else(|| wrong("has a frame whose function or name is missing"))?;
                    *frames.entry(frame_row).or_insert((profile.frame(frame), is_idle))
                }
            };
            let by_offset = offsets
                .index(row)
                .filter(|offset| *offset > 0)
                .map(|offset| row.wrapping_sub(offset));
            let caller = prefixes.index(row).or(by_offset).map(|prefix| {
                stacks
                    .get(prefix)
                    .copied()
                    .ok_or_else(|| wrong("does not come after its prefix, which may make a cycle"))
            });
            let caller = caller.transpose()?;
            let is_idle = is_idle
                || caller.is_some_and(|(_, is_idle)| is_idle)
                    && profile.frames()[frame.index()].kind != FrameKind::Javascript;
            stacks.push((profile.stack(caller.map(|(stack, _)| stack), frame)?, is_idle));
        }
        Ok(stacks)
    }
}
