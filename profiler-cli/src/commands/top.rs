//! `renderprof top`

use crate::{
    output::{self, ranking::Ranking},
    source::SourceOptions,
};
use renderprof_core::analysis::top::Grouping;
use renderprof_query::at_most;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Order {
    /// A row's own time
    #[default]
    #[value(name = "self")]
    Own,
    /// With that of all that it calls
    Total,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// What to rank: function, frame, line, tier, category, handler, task, page, process, thread
    /// or label:KEY. Join two with a comma, as in label:job,category
    #[arg(long, value_name = "WHAT", default_value = "function")]
    by: Grouping,
    /// The time to rank by
    #[arg(long, value_enum, default_value_t)]
    sort: Order,
    /// How many rows to show; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceOptions,
}

pub async fn run(Arguments { by, sort, limit, json, source }: Arguments) -> anyhow::Result<()> {
    let (rows, mut summary) = match sort {
        Order::Own => source.source()?.top(&by, limit).await?,
        Order::Total => source.source()?.top_by_total(&by, limit).await?,
    };
    let ranking = Ranking::new(&summary, rows.iter().map(|(subject, tally)| (subject, tally)));
    if json {
        output::print_json(&ranking)?;
    } else {
        output::print(output::summary(&summary))?;
        ranking.print_top(&by)?;
        if by.is_of_code() {
            output::deopts::print(&summary.annotations.deopts, at_most(limit))?;
        }
    }
    summary.note_missing_names();
    output::note_coverage(&summary.coverage);
    Ok(())
}
