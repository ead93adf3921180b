//! Runs `record` on Debian's 6.1 kernel under qemu. Its verifier is stricter than newer ones,
//! so only this proves that the BPF program loads there.

use crate::support::{
    self,
    guest::{Guest, said},
    renderprof,
};
use serde_json::Value;

const INIT: &str = "#!/busybox sh
/busybox mkdir -p /bin /proc /sys /tmp /dev
/busybox --install -s /bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
cd /tmp
echo kernel $(uname -r)
/renderprof record --all-processes --frequency 99 -o a.rprof -- /node --perf-basic-prof --no-opt --no-sparkplug \
    --interpreted-frames-native-stack /spin.js hot 600 3 >/dev/null
echo -n \"top \"; /renderprof top a.rprof --json --limit 0
echo -n \"handlers \"; /renderprof handlers a.rprof --json
/setpriv --bounding-set=-sys_admin /renderprof record -- true
/setpriv --bounding-set=-sys_admin /renderprof doctor
mount -t securityfs none /sys/kernel/security
echo confidentiality >/sys/kernel/security/lockdown
/renderprof doctor
/renderprof record -- true
echo finished
poweroff -f
";

#[test]
fn samples_and_names_on_linux_6_1_and_explains_its_paranoid_default_and_lockdown() {
    let guest = Guest::new();
    guest.install(renderprof().get_program().to_str().unwrap(), "renderprof");
    guest.install("setpriv", "setpriv");
    guest.write("init", INIT);
    let mut qemu = guest.boot();
    for stage in ["kernel 6.1.", "recording", "wrote a.rprof", "finished"] {
        qemu.wait_for_log(stage);
    }

    let log = qemu.log();
    let [top, handlers] =
        ["top", "handlers"].map(|name| serde_json::from_str::<Value>(said(&log, name)).unwrap());
    let total =
        |name| support::rows(&top, name).next().map_or(0, |row| row["total"].as_u64().unwrap());
    assert!(support::self_samples(&top, "hot") > 50 && total("root") >= total("hot"), "{log}");
    assert!(
        support::self_samples(&handlers, "JumpLoop") + support::self_samples(&handlers, "MulSmi")
            > 0,
        "{log}"
    );
    assert!(
        top["rows"]
            .as_array()
            .unwrap()
            .iter()
            .any(|row| row["kind"] == "kernel" && row["name"] != "[unknown]"),
        "{log}"
    );
    for (check, advice) in [
        ("perf-events", "perf_event_paranoid is 3; grant CAP_SYS_ADMIN"),
        ("lockdown", "lockdown=integrity"),
    ] {
        let says_so =
            |start: &str| log.lines().any(|line| line.starts_with(start) && line.contains(advice));
        assert!(says_so("error: ") && says_so(&format!("FAILED  {check}")), "{log}");
    }
}
