//! Tables that fit the terminal, one line to a row.

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use renderprof_core::text::printable;
use std::io::{self, Write};

const GAP: &str = "  ";
const WIDTH_WITHOUT_TERMINAL: usize = 200;
const NARROWEST_TEXT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    /// Aligned right, and never shortened.
    Number(&'static str),
    /// A few words, never shortened.
    Phrase(&'static str),
    /// Shortened at its end.
    Text(&'static str),
    /// Shortened at its start, since a URL ends in what tells it apart.
    Location(&'static str),
}

impl Column {
    fn title(self) -> &'static str {
        let (Self::Number(title) | Self::Phrase(title) | Self::Text(title) | Self::Location(title)) =
            self;
        title
    }

    fn fit(self, text: &str, width: usize) -> String {
        let reversed = |text: &str| text.chars().rev().collect::<String>();
        let (text, alignment) = match self {
            Self::Number(_) => (text.to_owned(), Alignment::Right),
            Self::Phrase(_) => (text.to_owned(), Alignment::Left),
            Self::Text(_) => (truncate_str(text, width, "…").into_owned(), Alignment::Left),
            Self::Location(_) => {
                (reversed(&truncate_str(&reversed(text), width, "…")), Alignment::Left)
            }
        };
        pad_str(&text, width, alignment, None).into_owned()
    }
}

/// Columns that are empty in every row are left out.
pub fn print<const COUNT: usize>(
    columns: [Column; COUNT],
    rows: impl Iterator<Item = [String; COUNT]>,
) -> io::Result<()> {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell).into_owned())).collect();
    let mut shown: Vec<(usize, usize)> = (0..COUNT)
        .filter_map(|index| {
            let widest = rows
                .iter()
                .map(|row| measure_text_width(&row[index]))
                .max()
                .filter(|width| *width > 0)?;
            Some((index, widest.max(columns[index].title().len())))
        })
        .collect();
    if shown.is_empty() {
        return Ok(());
    }
    let room = terminal_width().saturating_sub(GAP.len() * (shown.len() - 1));
    while shown.iter().map(|(_, width)| width).sum::<usize>() > room {
        let texts = shown
            .iter_mut()
            .filter(|(index, _)| matches!(columns[*index], Column::Text(_) | Column::Location(_)));
        match texts.map(|(_, width)| width).max() {
            Some(width) if *width > NARROWEST_TEXT => {
                *width = (*width - 1).min(room).max(NARROWEST_TEXT)
            }
            _ => break,
        }
    }

    let line = |cells: [&str; COUNT]| {
        let cells: Vec<_> =
            shown.iter().map(|&(index, width)| columns[index].fit(cells[index], width)).collect();
        cells.join(GAP).trim_end().to_owned()
    };
    let mut output = io::BufWriter::new(io::stdout().lock());
    writeln!(output, "{}", style(line(columns.map(Column::title))).bold())?;
    for row in &rows {
        writeln!(output, "{}", line(row.each_ref().map(String::as_str)))?;
    }
    output.flush()
}

fn terminal_width() -> usize {
    let from_terminal = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    from_terminal
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())
        .unwrap_or(WIDTH_WITHOUT_TERMINAL)
}

/// Shortens a line to the terminal's width. Output to a file or a pipe stays whole.
pub fn fit_line(line: &str) -> String {
    let width = Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    truncate_str(&printable(line), width, "…").into_owned()
}
