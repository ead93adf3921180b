//! `renderprof label`

use crate::{arguments, server::Server};
use renderprof_proto::SetLabelsRequest;
use renderprof_query::client::call_failed;

#[derive(clap::Args)]
pub struct Arguments {
    /// The process, as this command's pid namespace sees it; over TCP, as the daemon's host does
    #[arg(long, short)]
    pid: u32,
    /// Also label earlier samples, back to the last one that had another value for the key
    #[arg(long)]
    from_start: bool,
    /// An empty value removes the key
    #[arg(value_name = "KEY=VALUE", value_parser = arguments::label, required = true)]
    labels: Vec<(String, String)>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(Arguments { pid, from_start, labels, server }: Arguments) -> anyhow::Result<()> {
    let request = SetLabelsRequest {
        pid,
        labels: labels.into_iter().collect(),
        from_start,
        without_waiting: false,
    };
    server.connect_to_label().await?.set_labels(request).await.map_err(call_failed)?;
    Ok(())
}
