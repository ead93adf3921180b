//! `renderprof top`

use crate::{
    arguments,
    output::{self, ranking::Ranking},
    source::Source,
};
use renderprof_core::analysis::top::Grouping;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to rank: function, frame, line, tier, category, handler, page, process, thread or
    /// label:KEY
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

pub async fn run(Arguments { by, limit, json, source }: Arguments) -> anyhow::Result<()> {
    let (rows, reading) = source.top(&by, limit).await?;
    let ranking = Ranking::new(&reading, rows.iter().map(|(subject, tally)| (subject, tally)));
    if json {
        output::print_json(&ranking)?;
    } else {
        output::print(output::summary(&reading))?;
        ranking.print_top(&by)?;
        if by.is_of_code() {
            output::deopts::print(&reading.annotations.deopts, arguments::at_most(limit))?;
        }
    }
    output::note_caveats(&reading.totals);
    Ok(())
}
