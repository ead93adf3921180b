//! The helper, as a hostile daemon meets it. It runs on a thread, and needs no privileges for the test's own children.
#![cfg(test)]

use proptest::prelude::*;
use renderprof_helper::{
    Admission, CHROME_MARK, Channel, Helper, MAX_KERNEL_ADDRESSES, MAX_MESSAGE_BYTES, MappedCode,
    Policy, ProcessId, Refusal, Request, V8File, V8FileKind, serve,
};
use rustix::{
    fs::{Mode, OFlags},
    net::{SendFlags, send},
};
use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, SystemTime},
};
use tempfile::TempDir;

const ANY_CHROME: Admission = Admission::Chrome { also: Vec::new() };

/// It ends when its standard input is closed.
struct Waiting(Child);

impl Waiting {
    /// Returns once it has printed a byte.
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Self(child)
    }

    fn shell(script: &str, folder: &TempDir) -> Self {
        Self::start(
            Command::new("sh").args(["-c", &format!("{script}; echo; read _")]).current_dir(folder),
        )
    }

    /// A program with so many bytes of code, and this text among its constants.
    fn program(code_bytes: u32, text: &[u8], folder: &TempDir) -> Self {
        let source = format!(
            "#include <unistd.h>\nconst char text[] = \"{}\";\n__asm__(\".text; .skip {code_bytes}\");\n\
             int main() {{ char byte; return write(1, text, 1) + read(0, &byte, 1); }}",
            text.escape_ascii()
        );
        fs::write(folder.path().join("program.c"), source).unwrap();
        let compiled =
            Command::new("cc").args(["program.c", "-o", "program"]).current_dir(folder).status();
        assert!(compiled.unwrap().success());
        Self::start(&mut Command::new(folder.path().join("program")))
    }

    fn id(&self) -> ProcessId {
        ProcessId { pid: self.0.id(), seen: Duration::MAX }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn helper(admits: Admission, frees_v8_files: bool) -> Helper {
    Helper::on_a_thread(Policy { admits, frees_v8_files }, "/proc".into()).unwrap()
}

fn tree_of(root: &Waiting) -> Admission {
    Admission::Descendants { of: root.id(), and_itself: true }
}

fn perf_map_of(process: ProcessId) -> Request {
    let (kind, started) = (V8FileKind::PerfMap, SystemTime::UNIX_EPOCH);
    Request::OpenV8File { process, kind, started, start_is_exact: false }
}

/// What each request about the process comes to.
fn outcomes(helper: &Helper, process: ProcessId) -> [Result<(), Refusal>; 5] {
    let maps = File::open(format!("/proc/{}/maps", process.pid)).unwrap();
    let MappedCode { range, device, inode, .. } = MappedCode::all_in(maps).next().unwrap();
    let file = Request::OpenMappedFile { process, address: range.start, device, inode };
    [
        Request::OpenMaps(process),
        Request::OpenMemory(process),
        file,
        perf_map_of(process),
        Request::NamePod(process),
    ]
    .map(|request| helper.ask::<serde_json::Value>(&request).map(drop))
}

fn all(outcome: Result<(), Refusal>) -> [Result<(), Refusal>; 5] {
    [(); 5].map(|()| outcome.clone())
}

#[test]
fn only_a_process_with_much_code_and_chromes_mark_counts_as_chrome() {
    let helper = helper(ANY_CHROME, false);
    for (code_bytes, text, outcome) in [
        (33 << 20, CHROME_MARK, Ok(())),
        (33 << 20, b"Another program", Err(Refusal::NotAdmitted)),
        (1 << 20, CHROME_MARK, Err(Refusal::NotAdmitted)),
    ] {
        let folder = TempDir::new().unwrap();
        assert_eq!(
            outcomes(&helper, Waiting::program(code_bytes, text, &folder).id()),
            all(outcome)
        );
    }
}

#[test]
fn an_executable_that_the_config_names_is_admitted_and_its_memory_is_only_for_reading() {
    let folder = TempDir::new().unwrap();
    let (program, shell) = (Waiting::program(0, b"x", &folder), Waiting::shell("true", &folder));
    let helper = helper(Admission::Chrome { also: vec!["program".into()] }, false);
    assert_eq!(outcomes(&helper, shell.id()), all(Err(Refusal::NotAdmitted)));

    let (name, maps) = helper.open::<String>(&Request::OpenMaps(program.id())).unwrap();
    let ((), memory) = helper.open(&Request::OpenMemory(program.id())).unwrap();
    let code = MappedCode::all_in(maps).next().unwrap().range.start;
    assert!(name == "program" && memory.read_at(&mut [0], code).is_ok());
    assert!(memory.write_at(&[0], code).is_err());
}

#[test]
fn a_recording_admits_the_descendants_of_its_process_and_no_other() {
    let folder = TempDir::new().unwrap();
    let (one, other) = (Waiting::shell("true", &folder), Waiting::shell("true", &folder));
    let own = ProcessId { pid: std::process::id(), seen: Duration::MAX };
    let of_one = helper(tree_of(&one), false);
    let of_test = helper(Admission::Descendants { of: own, and_itself: false }, false);
    for (helper, process, outcome) in [
        (&of_one, one.id(), Ok(())),
        (&of_one, other.id(), Err(Refusal::NotAdmitted)),
        (&of_one, own, Err(Refusal::NotAdmitted)),
        (&of_test, other.id(), Ok(())),
        (&of_test, own, Err(Refusal::NotAdmitted)),
    ] {
        assert_eq!(outcomes(helper, process), all(outcome));
    }
}

#[test]
fn only_an_admitted_process_gets_a_layout_or_is_inspected() {
    let folder = TempDir::new().unwrap();
    let (one, other) = (Waiting::shell("true", &folder), Waiting::shell("true", &folder));
    let helper = helper(tree_of(&one), false);
    let unloaded = Refusal::Sampler("it is not loaded".into());
    for (process, refusal) in [(one.id(), unloaded), (other.id(), Refusal::NotAdmitted)] {
        let inspection = Request::InspectThread { process, tid: process.pid };
        for request in [inspection, Request::SetProcessLayout { process, layout: [0; 4] }] {
            assert_eq!(helper.ask::<()>(&request).err().as_ref(), Some(&refusal));
        }
    }
}

#[test]
fn a_process_that_started_after_its_pid_was_seen_is_not_opened_in_the_old_ones_place() {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    let seen = Duration::try_from(now).unwrap() - Duration::from_millis(20);
    let folder = TempDir::new().unwrap();
    let new = Waiting::shell("true", &folder);
    let old = ProcessId { seen, ..new.id() };
    assert_eq!(outcomes(&helper(tree_of(&new), false), old), all(Err(Refusal::PidReused)));

    let of_old = helper(Admission::Descendants { of: old, and_itself: true }, false);
    assert_eq!(outcomes(&of_old, new.id()), all(Err(Refusal::NotAdmitted)));
}

#[test]
fn a_file_that_the_process_has_open_but_not_mapped_is_refused() {
    let folder = TempDir::new().unwrap();
    let shell = Waiting::shell("exec 3>secret", &folder);
    let (helper, secret) =
        (helper(tree_of(&shell), false), fs::metadata(folder.path().join("secret")).unwrap());
    let (_, maps) = helper.open::<String>(&Request::OpenMaps(shell.id())).unwrap();
    for address in [0, MappedCode::all_in(maps).next().unwrap().range.start] {
        let request = Request::OpenMappedFile {
            process: shell.id(),
            address,
            device: secret.dev(),
            inode: secret.ino(),
        };
        assert_eq!(helper.ask::<()>(&request).err(), Some(Refusal::NotMapped));
    }
}

#[test]
fn v8s_file_is_freed_only_if_the_policy_says_so_and_its_process_could_do_that_itself() {
    for (script, frees, expected) in [
        ("exec 3>perf-$$.map", false, None),
        ("touch perf-$$.map; exec 3<perf-$$.map", true, Some(Err(Refusal::NotDisposable))),
        (
            "touch other; ln other perf-$$.map; exec 3>perf-$$.map",
            true,
            Some(Err(Refusal::NotDisposable)),
        ),
        ("exec 3>perf-$$.map", true, Some(Ok(1))),
    ] {
        let folder = TempDir::new().unwrap();
        let shell = Waiting::shell(script, &folder);
        let helper = helper(tree_of(&shell), frees);
        let (found, mut file) = helper.open::<V8File>(&perf_map_of(shell.id())).unwrap();
        assert!(file.write_all(b"x").is_err() && found.ticket == expected, "{script}: {found:?}");

        let time = Some(SystemTime::now() + Duration::from_secs(1));
        let released = helper
            .ask::<()>(&Request::ReleaseV8File { ticket: 1, delete_unless_written_after: time });
        let is_deleted = !folder.path().join(found.name).exists();
        assert_eq!(is_deleted, expected == Some(Ok(1)), "{script}");
        assert_eq!(released.err(), (!is_deleted).then_some(Refusal::UnknownTicket));
    }
}

#[test]
fn a_descriptor_that_gives_its_process_no_right_to_the_file_is_not_opened_as_v8s() {
    let (folder, own) =
        (TempDir::new().unwrap(), ProcessId { pid: std::process::id(), seen: Duration::MAX });
    let path = folder.path().join(format!("jit-{}.dump", own.pid));
    fs::write(&path, "secret").unwrap();
    let helper = helper(Admission::Descendants { of: own, and_itself: true }, false);
    let (kind, started) = (V8FileKind::Jitdump, SystemTime::UNIX_EPOCH);
    let request = Request::OpenV8File { process: own, kind, started, start_is_exact: false };
    for (flags, refusal) in [(OFlags::PATH, Some(Refusal::NotHeld)), (OFlags::RDWR, None)] {
        let _held = rustix::fs::open(&path, flags | OFlags::CLOEXEC, Mode::empty()).unwrap();
        let (found, file) = helper.ask::<V8File>(&request).unwrap();
        assert_eq!((file.is_some(), found.refusal), (refusal.is_none(), refusal));
    }
}

#[test]
fn a_user_cannot_keep_the_helper_searching_and_known_builds_are_still_admitted() {
    let (helper, folders) = (helper(ANY_CHROME, false), [(); 2].map(|()| TempDir::new().unwrap()));
    let chrome = Waiting::program(33 << 20, CHROME_MARK, &folders[0]);
    let ask = |process: &Waiting| helper.ask::<()>(&Request::OpenMemory(process.id())).map(drop);
    assert_eq!(ask(&chrome), Ok(()));

    let path = folders[1].path().join("program");
    drop(Waiting::program(33 << 20, b"x", &folders[1]));
    assert!(Command::new("truncate").arg("--size=768M").arg(&path).status().unwrap().success());
    let other = Waiting::start(&mut Command::new(&path));
    let refusals = [0o700, 0o750].map(|mode| {
        // That changes the file's time, so it counts as a new one.
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        ask(&other).unwrap_err()
    });
    assert_eq!(refusals, [Refusal::NotAdmitted, Refusal::TooOften]);
    assert_eq!(ask(&chrome), Ok(()));
}

/// The refusal of each packet. A sound request must be answered after them.
fn refusals(packets: &[&[u8]]) -> Vec<Refusal> {
    let (ours, theirs) = Channel::pair().unwrap();
    let policy = Policy { admits: ANY_CHROME, frees_v8_files: true };
    let server = thread::spawn(move || serve(&theirs, policy, "/proc".as_ref(), None));
    let refusals = Vec::from_iter(packets.iter().map(|packet| {
        send(&ours, packet, SendFlags::empty()).unwrap();
        ours.receive::<Result<(), Refusal>>().unwrap().0.unwrap_err()
    }));
    ours.send(&Request::IdentifyPidNamespace { pid: std::process::id() }, None).unwrap();
    let (namespace, _) = ours.receive::<Result<u64, Refusal>>().unwrap();
    assert_eq!(namespace, Ok(fs::metadata("/proc/self/ns/pid").unwrap().ino()));
    drop(ours);
    server.join().unwrap();
    refusals
}

#[test]
fn a_request_that_is_malformed_or_too_large_is_refused_and_the_helper_goes_on() {
    let (deep, long) = (vec![b'['; 10_000], vec![b' '; MAX_MESSAGE_BYTES + 1]);
    let malformed = refusals(&[
        b"",
        b"\xff\0",
        br#"{"OpenFile": "/etc/shadow"}"#,
        br#"{"OpenMemory": {"pid": -1, "seen": {"secs": 1, "nanos": 0}}}"#,
        br#"{"OpenMemory": {"pid": "1/../self", "seen": {"secs": 1, "nanos": 0}}}"#,
        br#"{"OpenMemory": {"pid": 1, "seen": {"secs": 18446744073709551615, "nanos": 4000000000}}}"#,
        &deep,
    ]);
    assert!(malformed.iter().all(|it| matches!(it, Refusal::Malformed(_))), "{malformed:?}");
    let huge_ring = br#"{"LoadSampler": {"ring_bytes": 2147483648, "reads_heap": true}}"#;
    let many = Request::NameKernelAddresses(vec![0; MAX_KERNEL_ADDRESSES + 1]);
    assert_eq!(
        refusals(&[
            &long,
            huge_ring,
            &serde_json::to_vec(&many).unwrap(),
            br#"{"FreeV8File": {"ticket": 7, "until": 9}}"#,
            br#""CountOverflows""#
        ]),
        [
            Refusal::TooLarge,
            Refusal::TooLarge,
            Refusal::TooLarge,
            Refusal::UnknownTicket,
            Refusal::Sampler("it is not loaded".into())
        ]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_request_with_a_changed_byte_opens_nothing(
        place: prop::sample::Index,
        // A digit or a space could make another pid, which could be a real browser's.
        byte in prop_oneof![0..b' ', b'!'..b'0', b':'..=u8::MAX],
    ) {
        let own = ProcessId { pid: std::process::id(), seen: Duration::MAX };
        let mut packet = serde_json::to_vec(&Request::OpenMemory(own)).unwrap();
        *place.get_mut(&mut packet) = byte;
        prop_assert_eq!(refusals(&[&packet]).len(), 1);
    }
}
