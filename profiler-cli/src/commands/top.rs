//! `renderprof top`

use crate::{
    output::{self, ranking::Ranking},
    source::Source,
};
use renderprof_core::analysis::top::{Grouping, Top};

#[derive(clap::Args)]
pub struct Arguments {
    /// What to rank: function, frame, line, tier, category, page, process, thread or label:KEY
    #[arg(long, value_name = "WHAT", default_value = "function")]
    by: Grouping,
    /// How many rows to show; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut top = Top::new(arguments.by.clone());
    let totals = arguments.source.read(&mut |chunk, selection| top.add(chunk, selection)).await?;
    let ranking = Ranking::of_top(&totals, &top, arguments.limit);
    if arguments.json {
        output::print_json(&ranking)?;
    } else {
        output::print(output::summary(&totals))?;
        ranking.print_top(&arguments.by)?;
    }
    output::note_caveats(&totals);
    Ok(())
}
