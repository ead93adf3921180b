//! Runs `record` on Debian's 6.1 kernel under qemu. Its verifier is stricter than newer ones,
//! so only this proves that the BPF program loads there.

use crate::support::{self, process::Running, renderprof, succeed, text};
use serde_json::Value;
use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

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

/// Copies a program and its libraries.
fn install(program: &Path, root: &Path) {
    fs::copy(program, root.join(program.file_name().unwrap())).unwrap();
    let listing = text(&succeed(Command::new("ldd").arg(program)).stdout);
    for library in listing.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        fs::create_dir_all(root.join(library).parent().unwrap()).unwrap();
        fs::copy(Path::new("/").join(library), root.join(library)).unwrap();
    }
}

fn on_path(name: &str) -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap())
        .map(|folder| folder.join(name))
        .find(|file| file.is_file())
        .unwrap()
}

#[test]
fn samples_and_names_on_linux_6_1_and_explains_its_paranoid_default_and_lockdown() {
    let guest = Path::new(&env::var_os("RENDERPROF_TOOLS").expect("run this through scripts/test"))
        .join("guest");
    let folder = TempDir::new().unwrap();
    let root = folder.path().join("root");
    fs::create_dir(&root).unwrap();
    for program in [renderprof().get_program().into(), on_path("node"), on_path("setpriv")] {
        install(&program, &root);
    }
    // Debian's Node loads some of its built-in modules from here.
    if Path::new("/usr/share/nodejs/acorn").exists() {
        let modules = ["acorn", "acorn-walk", "cjs-module-lexer", "undici"]
            .map(|name| format!("/usr/share/nodejs/{name}"));
        Command::new("cp").args(["-rL", "--parents"]).args(modules).arg(&root).status().unwrap();
    }
    fs::copy(guest.join("bin/busybox"), root.join("busybox")).unwrap();
    fs::copy(support::repository().join("profiler-cli/tests/pages/spin.js"), root.join("spin.js"))
        .unwrap();
    fs::write(root.join("init"), INIT).unwrap();
    fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755)).unwrap();
    succeed(
        Command::new("sh").args(["-c", "find . | cpio -o -H newc >../initrd"]).current_dir(&root),
    );

    let mut files = fs::read_dir(guest.join("boot")).unwrap().map(|entry| entry.unwrap().path());
    let kernel = files.find(|file| file.to_string_lossy().contains("vmlinuz")).unwrap();
    let libraries =
        ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|folder| guest.join(folder));
    let mut qemu = Command::new(guest.join("usr/bin/qemu-system-x86_64"));
    qemu.env("LD_LIBRARY_PATH", env::join_paths(&libraries).unwrap())
        .env("QEMU_MODULE_DIR", libraries[0].join("qemu"))
        .args(
            "-accel tcg -m 1536 -nodefaults -nographic -serial stdio -nic none -no-reboot"
                .split(' '),
        )
        .args(["-append", "console=ttyS0 quiet panic=-1", "-kernel"])
        .arg(kernel)
        .arg("-initrd")
        .arg(folder.path().join("initrd"));
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        qemu.arg("-L").arg(guest.join(firmware));
    }
    let mut qemu = Running::start(&mut qemu);
    for stage in ["kernel 6.1.", "recording", "wrote a.rprof", "finished"] {
        qemu.wait_for_log(stage);
    }

    let log = qemu.log();
    let answer = |name| -> Value {
        serde_json::from_str(log.lines().find_map(|line| line.strip_prefix(name)).unwrap()).unwrap()
    };
    let (top, handlers) = (answer("top "), answer("handlers "));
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
        ("perf-events", "perf_event_paranoid is 3; set it to 2"),
        ("lockdown", "lockdown=integrity"),
    ] {
        let says_so =
            |start: &str| log.lines().any(|line| line.starts_with(start) && line.contains(advice));
        assert!(says_so("error: ") && says_so(&format!("FAILED  {check}")), "{log}");
    }
}
