//! `renderprof daemon`

mod chart;
mod config;
mod data;

use crate::{failure, output::note, privileges::RunningHelper, sampling, signals::StopSignals};
use anyhow::{Context, bail, ensure};
use config::Config;
use data::Data;
use renderprof_core::profile::Process;
use renderprof_daemon::{
    budget::Budget,
    capture,
    fleet::{Destination, Destinations, ExportedLabels},
    history::Limits,
    pipeline::Settings,
    process::{LiveHost, Scope},
    profiler,
    service::{self, Address, Listener, Outlets, USUAL_LABEL_SOCKET, access::Access},
    supervisor,
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

const DEFAULT_FREQUENCY: u32 = 99;
const DEFAULT_CPU_BUDGET_PERCENT: f64 = 25.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file of settings, which options given here override
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only check the settings, and the files that they name
    #[arg(long)]
    check: bool,
    /// The Helm chart passes this
    #[arg(long, hide = true)]
    under_chart: bool,
    /// unix:PATH or HOST:PORT (repeatable) [default: unix:/run/renderprof/renderprof.sock]
    #[arg(long, value_name = "ADDR")]
    listen: Vec<Address>,
    /// Serve /metrics, /healthz and /debug/pprof/profile there, under the same rules (repeatable)
    #[arg(long, value_name = "ADDR")]
    http: Vec<Address>,
    /// Where any user may label their own processes, and do nothing else [default:
    /// /run/renderprof/labels/api.sock]
    #[arg(long, value_name = "PATH")]
    label_socket: Option<PathBuf>,
    /// Push history to clickhouse=URL, otlp=URL or pyroscope=URL (repeatable); credentials go in the config
    #[arg(long, value_name = "KIND=URL")]
    push: Vec<String>,
    /// Where to keep history [default: /var/lib/renderprof for root, else ~/.local/state/renderprof]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    sampling: sampling::Options,
}

/// The options and the config together, checked.
struct Plan {
    addresses: Vec<Address>,
    http: Vec<Address>,
    label_socket: Option<PathBuf>,
    labels: ExportedLabels,
    destinations: Vec<Destination>,
    access: Access,
    data_dir: Option<PathBuf>,
    limits: Limits,
    frequency: u32,
    trust: capture::KernelTrust,
    cpu_budget_percent: f64,
    frees_v8_files: bool,
    settings: Settings,
}

impl Plan {
    fn of(
        Arguments { config, listen, http, label_socket, push, data_dir, mut sampling, .. }: Arguments,
    ) -> anyhow::Result<Self> {
        let config = config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let limits = config.limits();
        sampling.frequency = sampling.frequency.or(config.frequency);
        sampling.labels.splice(..0, config.labels);
        sampling.kernel.kernel_is_patched |= config.kernel_is_patched;
        let naming = &mut sampling.naming;
        naming.no_redact |= config.redact == Some(false);
        naming.no_heap |= config.heap == Some(false);
        naming.symbols = naming.symbols.take().or(config.symbols);
        naming.cache_dir = naming.cache_dir.take().or(config.cache_dir);
        let mut settings = sampling.settings(Scope::Host)?;
        settings.policy.choice = config.processes;

        let group = config.socket_group.map(|name| {
            let group = nix::unistd::Group::from_name(&name)?;
            let group = group.with_context(|| format!("socket_group: there is no group {name}"))?;
            anyhow::Ok(rustix::fs::Gid::from_raw(group.gid.as_raw()))
        });
        let access = Access::read(&config.access, group.transpose()?)?;
        let lists = [listen, config.listen, vec![Address::default()]];
        let addresses = lists.into_iter().find(|list| !list.is_empty()).unwrap_or_default();
        let http = if http.is_empty() { config.http } else { http };
        addresses.iter().chain(&http).try_for_each(|address| Listener::check(address, &access))?;
        let labels = ExportedLabels::new(&config.export_labels).map_err(anyhow::Error::msg)?;
        let host = settings.policy.labels.get(Process::HOST_LABEL).map_or("", String::as_str);
        let destinations = with_urls(config.push, &push)?.check(host, &labels)?;
        let data_dir = data_dir.or(config.data_dir);
        if let Some(file) = data_dir.as_ref().filter(|path| path.exists() && !path.is_dir()) {
            bail!("data_dir: {} is not a folder", file.display());
        }
        Ok(Self {
            addresses,
            http,
            label_socket: label_socket.or(config.label_socket),
            labels,
            destinations,
            access,
            data_dir,
            limits,
            frequency: sampling.frequency_or(DEFAULT_FREQUENCY),
            trust: sampling.kernel.trust(),
            cpu_budget_percent: config.cpu_budget_percent.unwrap_or(DEFAULT_CPU_BUDGET_PERCENT),
            frees_v8_files: config.free_v8_files,
            settings,
        })
    }
}

/// No message repeats an option, which may hold a password.
fn with_urls(mut destinations: Destinations, options: &[String]) -> anyhow::Result<Destinations> {
    let mut kinds = BTreeSet::new();
    for option in options {
        let (kind, url) = option.split_once('=').unwrap_or_default();
        let slot = match kind {
            "clickhouse" => &mut destinations.clickhouse.url,
            "otlp" => &mut destinations.otlp.url,
            "pyroscope" => &mut destinations.pyroscope.url,
            _ => bail!("--push takes clickhouse=URL, otlp=URL or pyroscope=URL"),
        };
        ensure!(kinds.insert(kind), "--push takes one URL for {kind}");
        *slot = Some(url.to_owned());
    }
    Ok(destinations)
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let outcome = check_and_serve(arguments).await;
    outcome.inspect_err(|error| supervisor::status(&format!("{error:#}")))
}

async fn check_and_serve(arguments: Arguments) -> anyhow::Result<()> {
    let (only_checks, is_under_chart) = (arguments.check, arguments.under_chart);
    let plan =
        Plan::of(arguments).map_err(|error| failure::with_status(failure::WRONG_USAGE, error))?;
    if only_checks {
        note("the settings are valid; `renderprof doctor` checks the host");
        return Ok(());
    }
    if is_under_chart {
        chart::require_capabilities()?;
    }
    let unfit = |error| lasting(if is_under_chart { chart::with_value(error) } else { error });
    capture::require_a_fit_host(plan.trust).map_err(|error| unfit(error.into()))?;
    serve(plan, unfit).await
}

/// For a fault that a restart would not mend. The unit does not restart after this status.
fn lasting(error: impl std::fmt::Display) -> anyhow::Error {
    failure::with_status(if supervisor::is_present() { failure::WRONG_USAGE } else { 1 }, error)
}

async fn bind(addresses: &[Address], access: &Access) -> anyhow::Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for address in addresses {
        let bound = Listener::bind(address, access).await;
        listeners.push(
            bound.map_err(|error| if error.may_pass() { error.into() } else { lasting(error) })?,
        );
    }
    Ok(listeners)
}

/// A daemon goes on without the usual socket, which another may have.
fn bind_for_labels(path: Option<&Path>) -> anyhow::Result<Option<Listener>> {
    match Listener::bind_for_labels(path.unwrap_or(USUAL_LABEL_SOCKET.as_ref())) {
        Err(cause) if path.is_none() => {
            let message = "there is no socket for labels alone, unless --label-socket names one";
            match supervisor::is_present() {
                true => tracing::warn!("{message}: {cause}"),
                false => tracing::info!("{message}: {cause}"),
            }
            Ok(None)
        }
        bound => bound.map(Some).map_err(lasting),
    }
}

/// `unfit` words an error that is the host's fault.
async fn serve(plan: Plan, unfit: impl Fn(anyhow::Error) -> anyhow::Error) -> anyhow::Result<()> {
    let Plan { frequency, mut settings, .. } = plan;
    let helper = RunningHelper::start(&settings, plan.frees_v8_files).map_err(lasting)?;
    let mut signals = StopSignals::new()?;
    let (grpc, http) =
        (bind(&plan.addresses, &plan.access).await?, bind(&plan.http, &plan.access).await?);
    let label_socket = bind_for_labels(plan.label_socket.as_deref())?;
    let Data { mut history, key } =
        Data::open(plan.data_dir.as_deref(), plan.limits).map_err(lasting)?;
    settings.redactor = settings.redactor.rekeyed(key);
    history.redactor = settings.redactor;
    settings.running_labels = history.ledger(|ledger| ledger.running_labels()).unwrap_or_default();
    let capture = helper.confine(frequency, &mut settings, Some(history.path())).map_err(unfit)?;
    let seconds = profiler::start(capture, settings).await.map_err(lasting)?;

    http.iter().for_each(|listener| tracing::info!("serving HTTP on {}", listener.address));
    let addresses: Vec<_> = grpc.iter().map(|listener| listener.address.to_string()).collect();
    let state = format!(
        "sampling Chrome processes at {frequency} Hz, listening on {}",
        addresses.join(" and ")
    );
    tracing::info!("{state}");
    supervisor::status(&state);
    let budget = Budget::new(plan.cpu_budget_percent / 100.0, capture::period_of(frequency));
    let outlets =
        Outlets { grpc, http, label_socket, labels: plan.labels, destinations: plan.destinations };
    let host = Arc::new(LiveHost::new(Arc::clone(&helper.client)));
    service::serve(outlets, seconds, host, Arc::new(history), budget, signals.received()).await?;
    tracing::info!("stopped");
    Ok(())
}
