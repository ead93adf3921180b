//! Draws a flame graph as SVG, with no script: each box has a tooltip.
//! The crate inferno is under the CDDL, and leaves its script out only for its own tests.

use super::{error::Error, label};
use crate::{
    analysis::{Count, diff},
    profile::{Category, Frame, FrameKind, Profile, StackId},
    text::printable,
};
use std::io::Write;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADER: f64 = 56.0;
const ROW_HEIGHT: f64 = 17.0;
const CHARACTER_WIDTH: f64 = 7.3;
const NARROWEST_BOX: f64 = 0.3;
/// Deeper stacks end here.
pub const MAX_DEPTH: usize = 1024;

fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn colour(category: Category) -> &'static str {
    match category {
        Category::Javascript => "#f6d365",
        Category::Wasm => "#e9a6e0",
        Category::Regexp => "#f5b5b5",
        Category::Gc => "#f7a55c",
        Category::Compile => "#ef8a80",
        Category::Runtime => "#d2b48c",
        Category::Dom => "#8ec1f2",
        Category::Style => "#a9e2ea",
        Category::Layout => "#bfa6ea",
        Category::Paint => "#9bd79b",
        Category::Other => "#d4d4d4",
        Category::Print => "#e8b894",
        Category::Network => "#8fd3c7",
        Category::Gpu => "#bccb8e",
        Category::Ipc => "#b4bbe3",
        Category::Startup => "#dfd0ec",
        Category::Unknown => "#b0b0b0",
    }
}

fn is_timed(profile: &Profile) -> bool {
    profile.samples().iter().any(|sample| sample.duration_ns > 0)
}

/// CPU seconds, or else samples.
fn amounts(counts: Vec<Count>, is_timed: bool) -> (Vec<f64>, &'static str) {
    let amount = |count: Count| if is_timed { count.seconds() } else { count.samples as f64 };
    (counts.into_iter().map(amount).collect(), if is_timed { "s" } else { "samples" })
}

fn number(amount: f64) -> f64 {
    (amount * 1000.0).round() / 1000.0
}

/// `describe` gives a node's colour, and what its tooltip says of it.
fn draw(
    tree: &Profile,
    widths: &[f64],
    (title, legend): (&str, &[(&str, &str)]),
    describe: impl Fn(usize) -> (String, String),
    output: &mut impl Write,
) -> Result<(), Error> {
    let nodes = Vec::from_iter(tree.stacks());
    let frame = |node: usize| &*tree.frames()[nodes[node].1.index()];
    let roots = nodes.iter().zip(widths).filter(|((caller, _), _)| caller.is_none());
    let scale = (WIDTH - 2.0 * MARGIN) / roots.map(|(_, width)| width).sum::<f64>();
    let mut shown =
        Vec::from_iter((0..nodes.len()).filter(|node| widths[*node] * scale >= NARROWEST_BOX));
    // Callers come before their callees, and callees are in order of name.
    shown.sort_by_key(|node| (nodes[*node].0.map(StackId::index), frame(*node).display_name()));
    // For each node, its row and where its next callee begins.
    let (mut places, mut boxes) = (foldhash::HashMap::default(), Vec::new());
    places.insert(None, (0, MARGIN));
    for node in shown {
        let Some((row, next)) = places.get_mut(&nodes[node].0.map(StackId::index)) else {
            continue;
        };
        let (row, left) = (*row, std::mem::replace(next, *next + widths[node] * scale));
        boxes.push((node, row, left));
        places.extend((row + 1 < MAX_DEPTH).then_some((Some(node), (row + 1, left))));
    }

    let rows = boxes.iter().map(|(_, row, _)| row + 1).max().unwrap_or(0);
    let height = HEADER + MARGIN + ROW_HEIGHT * (rows + tree.notes.len()) as f64;
    writeln!(
        output,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<style>g:hover rect {{ stroke: #000 }}</style><rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="20" font-size="15" font-weight="bold">{}</text>"##,
        escape(title)
    )?;
    let mut left = MARGIN;
    for (name, fill) in legend {
        writeln!(
            output,
            r#"<rect x="{left}" y="32" width="12" height="12" fill="{fill}"/><text x="{}" y="42">{name}</text>"#,
            left + 16.0
        )?;
        left += 32.0 + (CHARACTER_WIDTH * name.len() as f64).ceil();
    }
    for (node, row, left) in boxes {
        let ((fill, details), width, top) =
            (describe(node), widths[node] * scale, HEADER + ROW_HEIGHT * row as f64);
        let tooltip = escape(&format!("{}: {details}", label::label(frame(node))));
        write!(
            output,
            r#"<g><title>{tooltip}</title><rect x="{left:.1}" y="{top}" width="{:.1}" height="16" fill="{fill}"/>"#,
            (width - 0.5).max(width / 2.0)
        )?;
        let (name, room) = (
            printable(&label::marked_name(frame(node))).into_owned(),
            ((width - 6.0) / CHARACTER_WIDTH) as usize,
        );
        if room >= 3 {
            let text = if name.chars().count() <= room {
                name
            } else {
                name.chars().take(room - 1).chain(['…']).collect()
            };
            write!(
                output,
                r#"<text x="{:.1}" y="{}">{}</text>"#,
                left + 3.0,
                top + 12.0,
                escape(&text)
            )?;
        }
        writeln!(output, "</g>")?;
    }
    for (row, note) in (rows + 1..).zip(&tree.notes) {
        let top = HEADER + ROW_HEIGHT * row as f64;
        writeln!(output, r#"<text x="{MARGIN}" y="{top}">{}</text>"#, escape(note))?;
    }
    Ok(writeln!(output, "</svg>")?)
}

/// The engine's way from one function to the next differs with each tier and version.
fn is_plumbing(frame: &Frame) -> bool {
    matches!(frame.kind, FrameKind::Handler | FrameKind::Builtin | FrameKind::Stub)
        || frame.is_unnamed_native() && frame.category.is_none()
}

/// Returns what the profile has in each node of the tree, with its callees. A frame that
/// `is_skipped` is part of its caller.
fn add_to_tree(
    tree: &mut Profile,
    profile: &Profile,
    convert: impl Fn(&Frame) -> Frame,
    is_skipped: impl Fn(&Frame) -> bool,
) -> Result<Vec<Count>, Error> {
    let ids = Vec::from_iter(profile.frames().iter().map(|frame| tree.frame(convert(frame))));
    let (mut nodes, mut totals) = (Vec::<(StackId, _)>::new(), Vec::new());
    for ((caller, frame), total) in profile.stacks().zip(profile.total_counts()) {
        let (id, frame) = (ids[frame.index()], &profile.frames()[frame.index()]);
        let caller = caller.map(|caller| nodes[caller.index()]);
        // A run of unnamed frames says no more than one, and would push all else off the screen.
        if let Some(same) = caller
            .filter(|(_, callers)| is_skipped(frame) || frame.is_unnamed_native() && *callers == id)
        {
            nodes.push(same);
            continue;
        }
        let node = tree.stack(caller.map(|(node, _)| node), id)?;
        totals.resize(tree.stacks().len(), Count::default());
        totals[node.index()] += total;
        nodes.push((node, id));
    }
    Ok(totals)
}

/// Callers are above their callees, and colours are categories.
pub fn write(profile: &Profile, output: &mut impl Write) -> Result<(), Error> {
    let mut tree = Profile::default();
    tree.notes.clone_from(&profile.notes);
    let (widths, unit) =
        amounts(add_to_tree(&mut tree, profile, label::plain, |_| false)?, is_timed(profile));
    let all: f64 = tree
        .stacks()
        .zip(&widths)
        .filter(|((caller, _), _)| caller.is_none())
        .map(|(_, width)| width)
        .sum();
    let nodes = Vec::from_iter(tree.stacks());
    let describe = |node: usize| {
        let frames = [nodes[node].1].into_iter().chain(tree.frames_of(nodes[node].0));
        let category = Category::of(frames.map(|frame| &*tree.frames()[frame.index()]), "");
        (
            colour(category).to_owned(),
            format!("{} {unit}, {:.2}%", number(widths[node]), 100.0 * widths[node] / all),
        )
    };
    // The others come from tasks and threads, which a tree of stacks does not have.
    let of_stacks =
        Category::ALL.into_iter().filter(|it| !it.is_a_duty() || *it == Category::Print);
    let legend = Vec::from_iter(of_stacks.map(|category| (category.word(), colour(category))));
    draw(&tree, &widths, (&format!("CPU time: {} {unit}", number(all)), &legend), describe, output)
}

/// Each side has the number that its amounts are divided by. A box is as wide as both sides
/// together, so that what is gone shows too.
pub fn write_difference(sides: [(&Profile, f64); 2], output: &mut impl Write) -> Result<(), Error> {
    let (mut tree, mut unit) = (Profile::default(), "");
    let are_timed = sides.iter().all(|(profile, _)| is_timed(profile));
    let mut add = |(profile, divisor): (&Profile, f64)| {
        let totals;
        (totals, unit) =
            amounts(add_to_tree(&mut tree, profile, diff::stable_frame, is_plumbing)?, are_timed);
        Ok::<_, Error>(Vec::from_iter(totals.into_iter().map(|total| total / divisor)))
    };
    let (mut before, mut after) = (add(sides[0])?, add(sides[1])?);
    [&mut before, &mut after].into_iter().for_each(|side| side.resize(tree.stacks().len(), 0.0));
    let widths = Vec::from_iter(before.iter().zip(&after).map(|(before, after)| before + after));
    let describe = |node: usize| {
        // Full colour is twice as much, or half.
        let strength = (after[node] / before[node]).log2().abs().min(1.0);
        let [strong, weak] = [8.0, 140.0].map(|fall| (240.0 - fall * strength) as u8);
        let [red, blue] = if after[node] > before[node] { [strong, weak] } else { [weak, strong] };
        (
            format!("rgb({red},{weak},{blue})"),
            format!("{} → {} {unit}", number(before[node]), number(after[node])),
        )
    };
    let legend = [
        ("twice the time or more", "rgb(232,100,100)"),
        ("the same", "rgb(240,240,240)"),
        ("half or less", "rgb(100,100,232)"),
    ];
    draw(&tree, &widths, ("CPU time with callees, after against before", &legend), describe, output)
}
