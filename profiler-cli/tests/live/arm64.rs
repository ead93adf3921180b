//! Debian's arm64 kernel and headless shell, under qemu. This executable is built for arm64 too, and runs
//! some of its tests in there. The processor signs return addresses.

use crate::{
    Recording,
    stock::{main_stacks, named_frames},
    support::{
        build::Build, guest::said, json, process::Running, renderprof, repository, self_samples,
        stock::Stock, succeed, text, web,
    },
};
use base64::{Engine, prelude::BASE64_STANDARD};
use renderprof_core::profile::{Category, FrameKind, Tier};
use serde_json::Value;
use std::{env, fs, os::unix::fs::PermissionsExt, path::Path, process::Command, time::Duration};
use tempfile::TempDir;

const TESTS: &str = "arm64::inside a_hang_from_before_sampling_began";
const OF_X86_64: &str = "profiler-cli/tests/fixtures/version-1.rprof";
const CAPTURES: &str = "profiler-daemon/tests/captures/builds";

/// Returns the paths of `renderprof` and of this executable.
fn build() -> [String; 2] {
    let mut cargo = Command::new(repository().join("scripts/cargo-arm64"));
    cargo
        .args("test --release --no-run -p renderprof --test live --message-format=json".split(' '));
    let messages = text(&succeed(&mut cargo).stdout);
    ["renderprof", "live"].map(|name| {
        let mut all = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        all.find_map(|it| {
            Some(it["executable"].as_str().filter(|_| it["target"]["name"] == name)?.to_owned())
        })
        .unwrap()
    })
}

/// Runs these tests and then a shell's command, and returns the console's text.
fn run_in_guest(tests: &str, then: &str) -> String {
    let (folder, tools) = (TempDir::new().unwrap(), env::var("RENDERPROF_TOOLS").unwrap());
    let (system, own) = (Path::new(&tools).join("guest-arm64"), folder.path().join("own"));
    let pages = own.join(repository().join("profiler-cli/tests").strip_prefix("/").unwrap());
    fs::create_dir_all(&pages).unwrap();
    succeed(
        Command::new("cp").arg("-r").arg(repository().join("profiler-cli/tests/pages")).arg(pages),
    );
    fs::copy(repository().join(OF_X86_64), own.join("x86.rprof")).unwrap();
    for (program, name) in build().iter().zip(["renderprof", "live"]) {
        fs::copy(program, own.join(name)).unwrap();
    }
    let init = format!(
        "#!/bin/busybox sh
busybox mkdir -p /applets /proc /sys /tmp /dev '{}/{CAPTURES}'; /bin/busybox --install -s /applets
export PATH=/usr/bin:/bin:/applets RENDERPROF=/renderprof RENDERPROF_TOOLS=/ RENDERPROF_BUILDS=debian-shell
chmod 755 /; chmod 1777 /tmp; mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mkdir /dev/shm; mount -t tmpfs none /dev/shm; mount -t cgroup2 none /sys/fs/cgroup; ip link set lo up
# The tests run the full browser in its sandbox, and here the shell stands in for that.
ln -s chromium-headless-shell /usr/lib/chromium/chromium
/live --test-threads=1 --nocapture --include-ignored {tests}
echo status $?
{then}
echo finished
poweroff -f
",
        repository().display()
    );
    fs::write(own.join("init"), init).unwrap();
    fs::set_permissions(own.join("init"), fs::Permissions::from_mode(0o755)).unwrap();
    let pack = "for root; do (cd \"$root\" && find . | grep -Ev '^./boot|/share/(doc|locale|man)|libLLVM|libVkLayer|/dri/' | cpio -o -H newc); done >initrd";
    succeed(Command::new("sh").args(["-c", pack, "sh"]).args([&system, &own]).current_dir(&folder));

    let mut files = fs::read_dir(system.join("boot")).unwrap().map(|entry| entry.unwrap().path());
    let (kernel, emulator) = (
        files.find(|file| file.to_string_lossy().contains("vmlinuz")).unwrap(),
        Path::new(&tools).join("qemu-arm64"),
    );
    let libraries =
        ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|folder| emulator.join(folder));
    let mut qemu = Command::new(emulator.join("usr/bin/qemu-system-aarch64"));
    qemu.env("LD_LIBRARY_PATH", env::join_paths(libraries).unwrap()).current_dir(&folder);
    qemu.args(
        "-M virt -cpu max,pauth-impdef=on,sve=off -accel tcg -smp 2 -m 4096 -initrd initrd"
            .split(' '),
    );
    qemu.args("-nodefaults -nographic -serial stdio -nic none -no-reboot -kernel".split(' '))
        .arg(kernel);
    let mut guest = Running::start(qemu.args(["-append", "console=ttyAMA0 quiet panic=-1"]));
    guest.wait_for_log_within("\nfinished\r", Duration::from_mins(40));
    let log = guest.log();
    log.lines().filter(|line| line.len() < 5000).for_each(|line| println!("{line}"));
    assert_eq!(said(&log, "status"), "0");
    log
}

#[test]
#[ignore = "scripts/release-check arm64 runs it"]
fn the_tests_pass_and_a_recording_gives_the_same_answer_on_either_architecture() {
    let then = "echo recording $(base64 -w0 /tmp/arm64.rprof)
for file in /tmp/arm64.rprof /x86.rprof; do echo -n \"$file \"; /renderprof top $file --json --limit 0 2>/dev/null; done";
    let (log, folder) = (run_in_guest(TESTS, then), TempDir::new().unwrap());
    let of_arm64 = folder.path().join("arm64.rprof");
    fs::write(&of_arm64, BASE64_STANDARD.decode(said(&log, "recording")).unwrap()).unwrap();
    for (here, there) in
        [(of_arm64, "/tmp/arm64.rprof"), (repository().join(OF_X86_64), "/x86.rprof")]
    {
        let there: Value = serde_json::from_str(said(&log, there)).unwrap();
        assert_eq!(json(renderprof().args(["top", "--limit=0"]).arg(here))["rows"], there["rows"]);
    }
}

#[test]
#[ignore = "writes into the repository"]
fn capture_under_qemu() {
    let folder = repository().join(CAPTURES);
    let then = format!(
        "for ending in zst txt; do echo $ending $(base64 -w0 '{}'/*.$ending); done",
        folder.display()
    );
    let log = run_in_guest("capture_builds", &then);
    for ending in ["zst", "txt"] {
        let bytes = BASE64_STANDARD.decode(said(&log, ending)).unwrap();
        fs::write(folder.join(format!("debian-shell-arm64.{ending}")), bytes).unwrap();
    }
}

/// They ask for fewer samples than their likes on the host, since an emulator is slow.
mod inside {
    use super::*;

    fn record(build: &str, switches: &[&str], page: &str, warm_up: &str, work: &str) -> Recording {
        let mut browser = Stock::start(&Build::named(build), switches);
        let tab = browser.open(&web::url(page));
        browser.evaluate(&tab, warm_up);
        Recording::during(&mut browser, &["--frequency", "199"], |browser| {
            _ = browser.evaluate(&tab, work)
        })
    }

    fn percent(part: usize, all: usize) -> f64 {
        100.0 * part as f64 / all as f64
    }

    #[track_caller]
    fn assert_shares(recording: &Recording, names: [&str; 3]) {
        let (chunks, origin) = (recording.chunks(), web::origin());
        let (named, frames) = named_frames(main_stacks(&chunks, &origin).flatten());
        let innermost = main_stacks(&chunks, &origin)
            .filter_map(|stack| stack.into_iter().find(|it| it.kind.is_guest_code()));
        let innermost = Vec::from_iter(innermost.map(|frame| &*frame.name));
        let shares = names.map(|name| {
            percent(innermost.iter().filter(|it| **it == name).count(), innermost.len())
        });
        println!(
            "{names:?}: {shares:.1?} of {} samples; {named:.1}% of {frames} frames are named",
            innermost.len()
        );
        assert!(innermost.len() > 1500 && named >= 99.0, "{}", recording.log);
        assert!(
            shares
                .iter()
                .zip([60.0, 30.0, 10.0])
                .all(|(share, truth)| (share - truth).abs() <= 5.0)
        );
    }

    #[test]
    #[ignore = "it runs under qemu"]
    fn each_tier_gives_known_shares_and_the_interpreter_its_handlers() {
        for (build, flags, tier) in [
            ("debian-shell", "--no-opt --no-maglev --no-sparkplug", Tier::Interpreted),
            // In the sandbox, V8 has to copy its builtins.
            ("debian", "--no-opt --no-maglev --no-sparkplug", Tier::Interpreted),
            ("debian-shell", "--no-opt --no-maglev", Tier::Sparkplug),
            ("debian-shell", "", Tier::Turbofan),
        ] {
            let pause = |seconds| format!("new Promise((done) => setTimeout(done, {seconds}000))");
            let recording = record(
                build,
                &[&format!("--js-flags={flags}")],
                "shares.html",
                &pause(5),
                &pause(15),
            );
            assert!(!recording.log.contains("WARN"), "{}", recording.log);
            assert_shares(&recording, ["sixty", "thirty", "ten"]);
            let (chunks, origin) = (recording.chunks(), web::origin());
            let tiers = Vec::from_iter(
                main_stacks(&chunks, &origin)
                    .flatten()
                    .filter(|it| it.name == "sixty")
                    .map(|it| it.tier),
            );
            assert!(
                percent(tiers.iter().filter(|it| **it == Some(tier)).count(), tiers.len()) > 90.0,
                "{tier:?}"
            );
            // The page's one timer calls `tick`, and that calls the three.
            let is_whole = |stack: &Vec<&renderprof_core::profile::Frame>| {
                let names = Vec::from_iter(
                    stack.iter().filter(|it| it.kind == FrameKind::Javascript).map(|it| &*it.name),
                );
                matches!(names[..], [] | ["tick"] | ["sixty" | "thirty" | "ten", "tick"])
            };
            let all = main_stacks(&chunks, &origin).count();
            assert!(percent(main_stacks(&chunks, &origin).filter(is_whole).count(), all) > 99.0);
            let ask = |words: &[&str], row| {
                percent(
                    self_samples(&recording.ask(&[words, &["--page", &origin]].concat()), row)
                        as usize,
                    all,
                )
            };
            // The first seconds pass while the layout of a task is learned.
            let since = renderprof_query::time_text::rfc3339(chunks[chunks.len() / 2].span.start);
            let tasks =
                recording.ask(&["top", "--by", "task", "--page", &origin, "--since", &since]);
            assert!(
                self_samples(&tasks, "timer") > tasks["samples"].as_u64().unwrap() * 9 / 10,
                "{tasks}"
            );
            if tier == Tier::Interpreted {
                let shares = ["MulSmi", "JumpLoop", "[misattributed]", "[jit]"]
                    .map(|row| ask(&["handlers", "--show-all"], row));
                println!("handlers: {shares:.1?}");
                assert!(shares[0] > 1.0 && shares[1] > 1.0 && shares[2] + shares[3] < 2.0);
                fs::copy(&recording.path, "/tmp/arm64.rprof").unwrap();
            }
        }
    }

    #[test]
    #[ignore = "it runs under qemu"]
    fn known_shares_come_out_of_inlining() {
        for flags in ["", "--no-turbofan"] {
            let warm_up = "run(loops, 1, 1500), run(calls, 1, 1500), run(loops, 1, 3000), run(calls, 1, 3000)";
            let recording = record(
                "debian-shell",
                &[&format!("--js-flags={flags}")],
                "inlined.html",
                warm_up,
                "run(calls, 200, 15000)",
            );
            assert_shares(&recording, ["calls60", "calls30", "calls10"]);
            assert!(
                crate::support::stacks(&recording.chunks())
                    .filter(|stack| stack.iter().any(|it| it.inlined))
                    .count()
                    > 1000
            );
        }
    }

    #[test]
    #[ignore = "it runs under qemu"]
    fn a_page_of_layout_has_its_categories_and_bindings() {
        let recording = record(
            "debian-shell",
            &[],
            "idle.html",
            "embed('layout.html', 5000)",
            "embed('layout.html', 15000)",
        );
        let (chunks, origin) = (recording.chunks(), web::origin());
        let top = recording.ask(&["top", "--by", "category", "--page", &origin]);
        let share = |it: Category| {
            percent(
                self_samples(&top, it.word()) as usize,
                top["samples"].as_u64().unwrap() as usize,
            )
        };
        let shares = [
            Category::Layout,
            Category::Style,
            Category::Paint,
            Category::Dom,
            Category::Other,
            Category::Unknown,
        ]
        .map(share);
        println!("layout, style, paint, dom, other and unknown: {shares:.1?}");
        assert!(
            shares[0] > 20.0
                && shares[1..4].iter().all(|it| *it > 1.0)
                && shares[4] + shares[5] < 10.0
        );
        for name in ["set Element.innerHTML", "HTMLElement.offsetHeight"] {
            assert!(
                main_stacks(&chunks, &origin).flatten().any(|frame| frame.name == name),
                "no frame is {name}:\n{}",
                recording.log
            );
        }
    }
}
