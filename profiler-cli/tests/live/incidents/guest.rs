//! The same tests on Linux 6.1 with cgroup v2. This executable runs them again, inside the guest.

use crate::support::{self, browser, build::Build, guest::Guest, renderprof, repository, succeed};
use std::{env, path::Path, process::Command, time::Duration};

const TESTS: [&str; 4] = [
    "a_loop_is_one_stall",
    "each_of_the_five_ends",
    "a_request_a_dialog_and_a_debugger",
    "short_tasks_are_no_stall",
];

/// With the libraries of the programs and plug-ins in it.
fn install_folder(guest: &Guest, folder: &Path, names: &[&str]) {
    for file in names.iter().map(|name| folder.join(name)).filter(|file| file.exists()) {
        succeed(Command::new("cp").args(["-rL", "--parents"]).arg(&file).arg(&guest.root));
        guest.install_libraries_of(&file);
    }
}

fn run_in_guest(build: &Build, tests: &[&str]) {
    let (guest, own) = (Guest::new(), env::current_exe().unwrap());
    guest.install(own.to_str().unwrap(), "live");
    guest.install(renderprof().get_program().to_str().unwrap(), "renderprof");
    // The shell of busybox would run its own versions of the other two, which lack options.
    ["sh", "setpriv", "unshare"]
        .iter()
        .for_each(|program| guest.install(program, &format!("usr/bin/{program}")));
    let files = [
        "chromium",
        browser::SHELL,
        "icudtl.dat",
        "v8_context_snapshot.bin",
        "headless_lib_data.pak",
        "headless_lib_strings.pak",
        "headless_command_resources.pak",
        "libEGL.so",
        "libGLESv2.so",
        "libvk_swiftshader.so",
        "libvulkan.so.1",
        "vk_swiftshader_icd.json",
    ];
    let unused = if build.executable().ends_with("chromium") { browser::SHELL } else { "chromium" };
    install_folder(
        &guest,
        &build.folder,
        &Vec::from_iter(files.into_iter().filter(|it| *it != unused)),
    );
    let plug_ins = ["libsoftokn3.so", "libfreebl3.so", "libfreeblpriv3.so", "libnssckbi.so"];
    install_folder(&guest, "/usr/lib/x86_64-linux-gnu".as_ref(), &plug_ins);
    install_folder(&guest, "/".as_ref(), &["etc/fonts", "usr/share/fonts/truetype/dejavu"]);
    install_folder(&guest, &repository(), &["profiler-cli/tests/pages"]);
    let (tools, tests) = (env::var("RENDERPROF_TOOLS").unwrap(), tests.join(" "));
    guest.write(
        "init",
        &format!(
            "#!/busybox sh
/busybox mkdir -p /bin /proc /sys /tmp /dev; /busybox --install -s /bin; rm /bin/setpriv /bin/unshare
chmod 755 /; chmod 1777 /tmp; mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mkdir /dev/shm; mount -t tmpfs none /dev/shm; mount -t cgroup2 none /sys/fs/cgroup; ip link set lo up
export PATH=/usr/bin:/bin RENDERPROF=/renderprof RENDERPROF_TOOLS='{tools}' RENDERPROF_BUILDS='{}'
/live --test-threads=1 --nocapture {tests}
echo finished with $?
poweroff -f
",
            build.name
        ),
    );
    let mut qemu = guest.boot_with_cpus(2);
    qemu.wait_for_log_within("finished with", Duration::from_mins(30));
    println!("{}", qemu.log());
    assert!(qemu.log().contains(&format!("test result: ok. {} passed", tests.split(' ').count())));
}

#[test]
fn incidents_are_told_alike_under_cgroup_v2() {
    for name in &["lambda-158", "debian-shell"][..support::count(1, 2)] {
        run_in_guest(&Build::named(name), &TESTS[..support::count(1, TESTS.len())]);
    }
}
