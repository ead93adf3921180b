//! Debian's ClickHouse and Prometheus, and today's ClickHouse through chdb, all on loopback.

use super::{process::Running, renderprof, repository, succeed, text, wait_for};
use std::{
    env, fs, iter,
    net::TcpListener,
    path::Path,
    process::Command,
    sync::atomic::{AtomicU16, Ordering},
};
use tempfile::TempDir;

pub const PASSWORD: &str = "correct horse";

/// Another each time. Port 0 won't do: the kernel may hand the same port out again before its
/// server has bound it, or give it to a client. It picks none below 32768.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    let mut ports = iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// One that `scripts/setup` has unpacked, such as `bin/promtool`.
pub fn program(name: &str) -> Command {
    let tools = env::var_os("RENDERPROF_TOOLS").expect("run this through scripts/test");
    let root = Path::new(&tools).join("engines");
    let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu", "usr/lib"];
    let mut command = Command::new(root.join("usr").join(name));
    command.env(
        "LD_LIBRARY_PATH",
        env::join_paths(libraries.map(|folder| root.join(folder))).unwrap(),
    );
    command
}

/// Serves a stand-in until the process ends, and returns its URL.
pub fn serve(routes: axum::Router) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()));
    url
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

pub struct ClickHouse {
    pub url: String,
    process: Option<Running>,
    folder: TempDir,
}

impl ClickHouse {
    /// Each is a shard of the cluster `fleet`. Besides the default user, there is `ada` with [`PASSWORD`].
    pub fn servers<const COUNT: usize>() -> [Self; COUNT] {
        let ports = [(); COUNT].map(|()| (free_port(), free_port()));
        let shards = ports.map(|(_, port)| {
            format!("<shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>")
        });
        let users = [("default", ""), ("ada", PASSWORD)].map(|(name, password)| {
            format!(
                "<{name}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>\
                 <profile>default</profile><quota>default</quota></{name}>"
            )
        });
        ports.map(|(http, tcp)| {
            let folder = TempDir::new().unwrap();
            let config = format!(
                "<yandex><listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
                 <logger><level>warning</level><console>1</console></logger><path>{}/data/</path>
                 <mark_cache_size>100000000</mark_cache_size><users_config>config.xml</users_config>
                 <remote_servers><fleet>{}</fleet></remote_servers><users>{}</users>
                 <profiles><default/></profiles><quotas><default/></quotas></yandex>",
                folder.path().display(),
                shards.concat(),
                users.concat()
            );
            fs::write(folder.path().join("config.xml"), config).unwrap();
            let mut server = Self { url: format!("http://127.0.0.1:{http}"), process: None, folder };
            server.start();
            server
        })
    }

    /// A current version.
    pub fn chdb() -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let mut command = Command::new("python3");
        command
            .arg(repository().join("profiler-cli/tests/peers/chdb_server.py"))
            .arg(port.to_string());
        let process = Some(Running::start(command.arg(folder.path())));
        let server = Self { url: format!("http://127.0.0.1:{port}"), process, folder };
        server.wait();
        server
    }

    pub fn start(&mut self) {
        let mut command = program("sbin/clickhouse-server");
        self.process =
            Some(Running::start(command.arg("--config-file=config.xml").current_dir(&self.folder)));
        self.wait();
    }

    fn wait(&self) {
        wait_for("ClickHouse", || {
            let log = self.process.as_ref().unwrap().log();
            assert!(!log.contains("<Error> Application") && !log.contains("Traceback"), "{log}");
            agent().post(&self.url).send("SELECT 1").ok()
        });
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        let mut reply = agent().post(&self.url).send(statement).unwrap();
        let body = reply.body_mut().read_to_string().unwrap();
        assert!(reply.status().is_success(), "{statement}\n{body}");
        body.trim_end().to_owned()
    }

    #[track_caller]
    pub fn number(&self, query: &str) -> u64 {
        self.sql(query).parse().unwrap()
    }

    pub fn make_tables(&self, options: &[&str]) {
        let schema = text(&succeed(renderprof().arg("clickhouse-schema").args(options)).stdout);
        schema.split_terminator(";\n").for_each(|statement| _ = self.sql(statement));
    }

    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = renderprof();
        command.args(arguments).args(["--clickhouse", &self.url]);
        command
    }
}
