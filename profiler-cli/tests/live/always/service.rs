//! The package's files under a real systemd, in a guest.

use crate::support::{
    self, browser,
    guest::{Guest, said},
    renderprof, succeed, text,
};
use serde_json::Value;
use std::{process::Command, time::Duration};
use tempfile::TempDir;

/// systemd can't make mount namespaces on the kernel's first root.
const INIT: &str = "#!/busybox sh
/busybox mkdir -p /new
/busybox mount -t tmpfs -o mode=755 none /new
for entry in /*; do case $entry in /new | /busybox | /init) ;; *) /busybox mv $entry /new/ ;; esac; done
/busybox cp /busybox /new/
cd /new
/busybox mkdir -p bin proc sys dev run tmp var/tmp home root
/busybox chmod 1777 tmp var/tmp
/busybox chroot . /busybox --install -s /bin
exec /busybox switch_root /new /lib/systemd/systemd --unit=check.service --show-status=no
";

const CHECK_UNIT: &str = "[Unit]
DefaultDependencies=no
[Service]
ExecStart=/check
StandardOutput=tty
StandardError=tty
TTYPath=/dev/console
";

const CHECK: &str = "#!/bin/sh
show() { systemctl show --value --property $1 renderprof; }
systemd-sysusers
systemctl start systemd-journald
sed -i 's/^#also/also/; s/^#free_v8_files.*/free_v8_files = true/' /etc/renderprof/config.toml
mkdir -m 1777 /tmp-of-job

sed -i '1i wrong_key = 1' /etc/renderprof/config.toml
systemctl start renderprof
sleep 6
echo refused $(show ActiveState) $(show NRestarts) $(show StatusText)
sed -i 1d /etc/renderprof/config.toml
systemctl start renderprof
echo started $(cat /proc/sys/kernel/perf_event_paranoid) $(show ActiveState) $(stat -c '%U %G %a' /run/renderprof/renderprof.sock)
echo confined $(grep -E '^Cap(Prm|Eff|Amb)' /proc/$(show MainPID)/status | tr -d '0\t')

systemctl start browser
for round in $(seq 30); do
  sleep 8
  renderprof top --label process_type=renderer --json 2>&1 | grep -q inTheBrowser && break
done
systemctl stop browser
echo browser $(renderprof top --label unit=browser.service --json --limit 0)

systemctl start job
for second in $(seq 60); do ls /tmp-of-job/perf-*.map >/dev/null 2>&1 && sleep 1; done
echo maps $(ls /tmp-of-job | grep -c ^perf-)
member='/usr/bin/setpriv --reuid=65534 --regid=65534 --groups=renderprof'
systemctl stop renderprof
echo stopped $(show Result)
systemctl start renderprof
echo top $($member renderprof top --label unit=job.service --label user=nobody --json --limit 0)
echo kernel $($member renderprof top --by frame --json --limit 0 | grep -c '\"kernel\"') \
  $($member renderprof status --json | grep -c /var/lib/renderprof/history)
echo stranger $(/usr/bin/setpriv --reuid=65534 --regid=65534 --clear-groups renderprof status 2>&1)
echo labeller $(/usr/bin/setpriv --reuid=65534 --regid=65534 --clear-groups \
  sh -c 'renderprof label --pid $$ job=1; echo $?' 2>&1)

echo 2 >/proc/sys/fs/protected_regular
SUDO_UID=65534 SUDO_GID=65534 SUDO_USER=nobody renderprof record -o /tmp/true.rprof -- true
echo recorded $? $(stat -c %U /tmp/true.rprof)

first=$(show WatchdogTimestampMonotonic)
until [ $(show WatchdogTimestampMonotonic) != $first ]; do sleep 1; done
echo errors $(journalctl --unit renderprof --priority err --output cat)
journalctl --unit renderprof --no-pager
echo finished
poweroff -f
";

/// What the config asks for, to free other users' files.
const DROP_IN: &str = "[Service]
AmbientCapabilities=CAP_DAC_OVERRIDE CAP_FOWNER
CapabilityBoundingSet=CAP_DAC_OVERRIDE CAP_FOWNER
";

/// Its map lies in a `/tmp` that the daemon does not share.
const JOB_UNIT: &str = "[Service]
Type=oneshot
User=nobody
BindPaths=/tmp-of-job:/tmp
WorkingDirectory=/tmp
ExecStart=/node --perf-basic-prof --no-opt --no-sparkplug --interpreted-frames-native-stack /spin.js hot 3 4
";

/// With no V8 flags, so that only its memory has the names.
const BROWSER_UNIT: &str = "[Service]
User=nobody
Environment=HOME=/tmp
ExecStart=/usr/lib/chromium/chromium-headless-shell --no-sandbox --disable-gpu --no-zygote \
  --remote-debugging-port=0 --user-data-dir=/tmp/profile file:///page.html
KillSignal=SIGKILL
";

const PAGE: &str = "<script>setInterval(function inTheBrowser() { \
    for (let i = 0, x = 1; i < 1e7; i++) x = Math.imul(x, 31) + i | 0; })</script>";

fn install_the_browser(guest: &Guest) {
    let path = |name| format!("/usr/lib/chromium/{name}");
    guest.install(&path(browser::SHELL), &path(browser::SHELL));
    for name in [
        "headless_lib_data.pak",
        "headless_lib_strings.pak",
        "icudtl.dat",
        "v8_context_snapshot.bin",
    ] {
        guest.copy(path(name).as_ref(), &path(name));
    }
    // NSS loads these itself.
    for name in ["libsoftokn3.so", "libfreeblpriv3.so"] {
        let path = format!("/usr/lib/x86_64-linux-gnu/{name}");
        guest.install(&path, &path);
    }
}

#[test]
fn the_package_names_a_browser_and_reads_v8s_files_under_debians_paranoid_default() {
    let (folder, guest) = (TempDir::new().unwrap(), Guest::new());
    let program = renderprof().get_program().to_str().unwrap().to_owned();
    guest.install(&program, "usr/bin/renderprof");
    let mut build = Command::new(support::repository().join("scripts/build-deb"));
    let package = text(&succeed(build.arg(folder.path()).env("RENDERPROF", program)).stdout);
    succeed(Command::new("dpkg-deb").args(["--extract", package.trim()]).arg(&guest.root));
    for file in ["man/man1/renderprof-stalls.1.gz", "bash-completion/completions/renderprof"] {
        assert!(guest.root.join("usr/share").join(file).exists(), "{file}");
    }

    for name in ["systemctl", "systemd-sysusers", "journalctl", "setpriv"] {
        guest.install(name, &format!("usr/bin/{name}"));
    }
    for path in ["/lib/systemd/systemd", "/lib/systemd/systemd-journald"] {
        guest.install(path, path);
    }
    install_the_browser(&guest);
    let journal = |name| {
        let path = format!("/lib/systemd/system/systemd-journald{name}");
        (std::fs::read_to_string(&path).unwrap(), path)
    };
    for (unit, path) in [".service", ".socket", "-dev-log.socket"].map(journal) {
        guest.write(&path, &unit);
    }
    for (path, contents) in [
        ("init", INIT),
        ("check", CHECK),
        ("etc/systemd/system/check.service", CHECK_UNIT),
        ("etc/systemd/system/job.service", JOB_UNIT),
        ("etc/systemd/system/browser.service", BROWSER_UNIT),
        ("page.html", PAGE),
        ("etc/systemd/system/renderprof.service.d/free.conf", DROP_IN),
        ("etc/systemd/system/sysinit.target", "[Unit]\nDefaultDependencies=no"),
        ("etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"),
        ("etc/group", "root:x:0:\nnogroup:x:65534:\n"),
        ("etc/machine-id", ""),
    ] {
        guest.write(path, contents);
    }
    let mut qemu = guest.boot();
    for stage in
        ["\nrefused ", "\nstarted ", "\nbrowser ", "\nstopped ", "\nstranger ", "\nfinished"]
    {
        qemu.wait_for_log_within(stage, Duration::from_mins(8));
    }

    let log = qemu.log();
    let advice = "wrong_key";
    assert!(said(&log, "refused").starts_with("failed 0 "), "{log}");
    assert!(
        said(&log, "refused").contains(advice) && said(&log, "errors").contains(advice),
        "{log}"
    );
    assert_eq!(said(&log, "started"), "3 active renderprof renderprof 660", "{log}");
    assert_eq!(said(&log, "confined"), "CapPrm: CapEff: CapAmb:", "{log}");
    let of_browser: Value = serde_json::from_str(said(&log, "browser")).unwrap();
    assert!(support::self_samples(&of_browser, "inTheBrowser") > 0, "{log}");
    assert_eq!([said(&log, "stopped"), said(&log, "kernel")], ["success", "1 1"], "{log}");
    let top: Value = serde_json::from_str(said(&log, "top")).unwrap();
    // Not its samples: under emulation the daemon is over its budget, and lowers its rate.
    let seconds = support::rows(&top, "hot").filter_map(|row| row["self_seconds"].as_f64());
    assert!(seconds.sum::<f64>() > 2.0, "{log}");
    assert!(said(&log, "maps") == "0" && !log.contains("cannot free"), "{log}");
    assert_eq!(said(&log, "recorded"), "0 nobody", "{log}");
    assert_eq!(said(&log, "labeller"), "0", "{log}");
    assert!(said(&log, "stranger").contains("socket's group"), "{log}");
}

#[test]
fn systemd_rates_the_units_exposure_as_at_most_3() {
    let mut analyze = Command::new("systemd-analyze");
    analyze
        .args(["security", "--offline=true"])
        .arg(support::repository().join("deploy/renderprof.service"));
    let report = text(&succeed(&mut analyze).stdout);
    let verdict = report.lines().find(|line| line.contains("Overall exposure level")).unwrap();
    println!("{verdict}");
    let level = verdict.split_whitespace().find_map(|word| word.parse::<f64>().ok());
    assert!(level.unwrap() <= 3.0, "{report}");
}
