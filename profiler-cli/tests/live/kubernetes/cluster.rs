//! The image and the chart, under a real API server, kubelet, containerd and runc.

use crate::support::{
    process::Running, renderprof, repository, self_samples, succeed, text, wait_for,
};
use serde_json::{Value, json};
use std::{env, fs, path::PathBuf, process::Command, time::Duration};
use tempfile::TempDir;

/// The pod labels its job, keeps a renderer in one task for four seconds, and ends.
const JOB: &str = "/tools/renderprof label --pid $$ job=4711 && \
    exec /usr/lib/chromium/chromium-headless-shell --no-sandbox --disable-gpu --user-data-dir=/tmp/profile \
    --dump-dom 'data:text/html,<script>function inPod() { for (const end = Date.now() + 4000; Date.now() < end; ) \
    for (let i = 0; i < 1e5; i++); } inPod()</script>'";

struct Cluster {
    node: Running,
    folder: TempDir,
}

fn tools() -> PathBuf {
    env::var_os("RENDERPROF_TOOLS").expect("run this through scripts/release-check").into()
}

impl Cluster {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        succeed(
            Command::new(repository().join("scripts/build-image"))
                .arg(folder.path())
                .env("RENDERPROF", renderprof().get_program()),
        );
        // This one image is each pod's sandbox, and that of the browser, which mounts the host's programs.
        fs::copy(tools().join("guest/bin/busybox"), folder.path().join("busybox")).unwrap();
        let recipe = "FROM scratch\nCOPY busybox /\nENTRYPOINT [\"/busybox\", \"sleep\", \"inf\"]";
        fs::write(folder.path().join("Containerfile"), recipe).unwrap();
        for words in ["build -q -t pause .", "push -q pause docker-archive:pause.image.tar:pause:1"]
        {
            let store =
                ["--root", "--runroot"].map(|it| format!("{it}={}/store", folder.path().display()));
            succeed(
                Command::new("buildah")
                    .args(store)
                    .arg("--storage-driver=vfs")
                    .args(words.split(' '))
                    .current_dir(&folder),
            );
        }
        let mut unshare = Command::new("unshare");
        unshare
            .args(["--mount", "--net", "--uts", "--cgroup"])
            .arg(repository().join("profiler-cli/tests/peers/cluster"));
        let mut node = Running::start(unshare.current_dir(&folder));
        node.wait_for_log_within("the node is ready", Duration::from_mins(5));
        Self { node, folder }
    }

    /// In the node's network.
    fn command(&self, line: &str) -> Command {
        let path =
            format!("{}:{}", tools().join("kubernetes/bin").display(), env::var("PATH").unwrap());
        let mut command = Command::new("nsenter");
        command
            .args(["--net", "--target", &self.node.pid().to_string()])
            .args(line.split_whitespace());
        command
            .env("PATH", path)
            .env("KUBECONFIG", "kubeconfig")
            .env("HOME", self.folder.path())
            .current_dir(&self.folder);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        text(&succeed(&mut self.command(line)).stdout)
    }

    fn install(&self, options: &str) {
        let chart = repository().join("deploy/chart");
        succeed(self.command(&format!("helm upgrade --install {options} renderprof")).arg(chart));
    }

    #[track_caller]
    fn ask(&self, question: &str) -> Value {
        serde_json::from_str(
            &self
                .run(&format!("kubectl exec daemonset/renderprof -- renderprof {question} --json")),
        )
        .unwrap()
    }

    fn run_job(&self) {
        let program = fs::canonicalize(renderprof().get_program()).unwrap();
        let mounts =
            ["/usr", "/lib", "/lib64", "/etc/fonts", "/run/renderprof/labels"].map(|it| (it, it));
        let mounts = Vec::from_iter(
            mounts
                .into_iter()
                .chain([(program.to_str().unwrap(), "/tools/renderprof")])
                .enumerate(),
        );
        let volumes = mounts.iter().map(
            |(index, (path, _))| json!({"name": format!("v{index}"), "hostPath": {"path": path}}),
        );
        let places = mounts.iter().map(|(index, (_, place))| json!({"name": format!("v{index}"), "mountPath": place, "readOnly": true}));
        let browser = json!({
            "name": "browser", "image": "pause:1", "command": ["/busybox", "sh", "-c", JOB.replace("$$", "$$$$")],
            "volumeMounts": Vec::from_iter(places.chain([json!({"name": "tmp", "mountPath": "/tmp"})])),
            "securityContext": {"runAsUser": 1234},
            "resources": {"limits": {"cpu": "300m"}},
        });
        let sidecar =
            json!({"name": "sidecar", "image": "pause:1", "command": ["/busybox", "true"]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job-1", "namespace": "shop"}, "spec": {
            "restartPolicy": "Never", "containers": [sidecar, browser],
            "volumes": Vec::from_iter(volumes.chain([json!({"name": "tmp", "emptyDir": {}})])),
        }});
        fs::write(self.folder.path().join("pod.json"), pod.to_string()).unwrap();
        self.run("kubectl create namespace shop");
        self.run("kubectl create -f pod.json");
        self.run("kubectl wait -n shop pod/job-1 --for=jsonpath={.status.phase}=Succeeded --timeout=120s");
        self.run("kubectl delete -n shop pod/job-1");
    }

    fn metrics(&self) -> String {
        let [authority, token] = ["ca.crt", "token"].map(|key| {
            let template = format!("go-template={{{{index .data \"{key}\" | base64decode}}}}");
            text(
                &succeed(self.command("kubectl get secret renderprof-access -o").arg(template))
                    .stdout,
            )
        });
        fs::write(self.folder.path().join("ca.crt"), authority).unwrap();
        let address = self.run("kubectl get pods -o jsonpath={.items[0].status.podIP}");
        self.run(&format!(
            "curl -sSf --noproxy * --cacert ca.crt --oauth2-bearer {token} --resolve renderprof:9464:{address} https://renderprof:9464/metrics"
        ))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for line in [
                "kubectl describe pods -A",
                "kubectl logs daemonset/renderprof",
                "kubectl logs -n shop job-1 -c browser",
                "tail -n 20 kubelet.log",
            ] {
                println!("{}", text(&self.command(line).output().unwrap().stdout));
            }
        }
        self.node.wait_after_closing_its_input();
    }
}

#[test]
#[ignore = "scripts/release-check cluster runs it"]
fn the_chart_names_the_functions_and_the_pod_of_a_brief_job_and_keeps_them_through_an_upgrade() {
    let cluster = Cluster::start();
    cluster.install("--set capabilities.SYS_PTRACE=false");
    wait_for("the daemon's complaint", || {
        cluster.run("kubectl describe pods").contains("capabilities.SYS_PTRACE=true").then_some(())
    });
    let needs_more = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .unwrap()
        .trim()
        .parse::<i32>()
        .unwrap()
        > 2;
    let values = format!(
        "--reset-values --wait --set prometheus.enabled=true,capabilities.SYS_ADMIN={needs_more}"
    );
    cluster.install(&values);
    cluster.run("kubectl rollout status daemonset/renderprof --timeout=120s");
    let shell =
        cluster.command("kubectl exec daemonset/renderprof -- sh -c true").output().unwrap();
    assert!(text(&shell.stderr).contains("not found"), "{shell:?}");

    cluster.run_job();
    _ = ["start", "stop"].map(|action| cluster.ask(&format!("profile {action} drain")));
    let labels = "--label host=node-1 --label namespace=shop --label pod=job-1 --label container_name=browser";
    let top = cluster.ask(&format!("top --limit 0 {labels}"));
    assert!(self_samples(&top, "inPod") > 50, "{top}");
    let all = cluster.ask("top --by label:container_name,process");
    assert_eq!(top["samples"], all["samples"], "{all}");
    let stalls = cluster.ask("stalls");
    let stall = stalls["stalls"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["function"]["name"] == "inPod")
        .unwrap();
    assert_eq!([&stall["cause"], &stall["labels"]["job"]], ["throttled", "4711"], "{stall}");
    assert!(cluster.metrics().contains("namespace=\"shop\""));

    cluster.install(&format!("{values},frequency=49"));
    cluster.run("kubectl rollout status daemonset/renderprof --timeout=120s");
    assert_eq!(cluster.ask("status")["frequency_hz"], 49);
    assert_eq!(cluster.ask(&format!("top {labels}"))["samples"], top["samples"]);
    assert!(cluster.metrics().contains("renderprof_"));
}
