//! Debian's 6.1 kernel under qemu, with programs that are copied from this host.

use super::{process::Running, succeed, text};
use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

pub struct Guest {
    pub root: PathBuf,
    tools: PathBuf,
    folder: TempDir,
}

fn on_path(name: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap();
    let mut files = env::split_paths(&path).map(|folder| folder.join(name));
    files.find(|file| file.is_file()).unwrap_or_else(|| panic!("{name} is not installed"))
}

impl Guest {
    /// It has `/busybox`, `/node` and `/spin.js`.
    pub fn new() -> Self {
        let tools = env::var_os("RENDERPROF_TOOLS").expect("run this through scripts/test");
        let folder = TempDir::new().unwrap();
        let guest = Self {
            root: folder.path().join("root"),
            tools: Path::new(&tools).join("guest"),
            folder,
        };
        guest.copy(&guest.tools.join("bin/busybox"), "busybox");
        guest.write("spin.js", include_str!("../pages/spin.js"));
        guest.install("node", "node");
        // Debian's Node loads some of its built-in modules from here.
        if Path::new("/usr/share/nodejs/acorn").exists() {
            let modules = ["acorn", "acorn-walk", "cjs-module-lexer", "undici"]
                .map(|name| format!("/usr/share/nodejs/{name}"));
            Command::new("cp")
                .args(["-rL", "--parents"])
                .args(modules)
                .arg(&guest.root)
                .status()
                .unwrap();
        }
        guest
    }

    fn place(&self, path: &str) -> PathBuf {
        let place = self.root.join(path.trim_start_matches('/'));
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        place
    }

    pub fn copy(&self, file: &Path, path: &str) {
        fs::copy(file, self.place(path)).unwrap();
    }

    pub fn write(&self, path: &str, contents: &str) {
        fs::write(self.place(path), contents).unwrap();
        let mode = if contents.starts_with("#!") { 0o755 } else { 0o644 };
        fs::set_permissions(self.place(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Copies a program, given by its name or its whole path, and its libraries.
    pub fn install(&self, program: &str, path: &str) {
        let program = on_path(program);
        self.copy(&program, path);
        self.install_libraries_of(&program);
    }

    /// The file need not be a program.
    pub fn install_libraries_of(&self, file: &Path) {
        let listing = text(&Command::new("ldd").arg(file).output().unwrap().stdout);
        for library in listing.split_whitespace().filter(|word| word.starts_with('/')) {
            self.copy(Path::new(library), library);
        }
    }

    /// Runs `/init`. The console is the log.
    pub fn boot(&self) -> Running {
        self.boot_with_cpus(1)
    }

    pub fn boot_with_cpus(&self, cpus: u32) -> Running {
        let pack = "find . | cpio -o -H newc >../initrd";
        succeed(Command::new("sh").args(["-c", pack]).current_dir(&self.root));
        let mut files =
            fs::read_dir(self.tools.join("boot")).unwrap().map(|entry| entry.unwrap().path());
        let kernel = files.find(|file| file.to_string_lossy().contains("vmlinuz")).unwrap();
        let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"]
            .map(|folder| self.tools.join(folder));
        let mut qemu = Command::new(self.tools.join("usr/bin/qemu-system-x86_64"));
        qemu.env("LD_LIBRARY_PATH", env::join_paths(&libraries).unwrap())
            .env("QEMU_MODULE_DIR", libraries[0].join("qemu"))
            .args(
                "-accel tcg -m 4096 -nodefaults -nographic -serial stdio -nic none -no-reboot"
                    .split(' '),
            )
            .args(["-smp", &cpus.to_string()])
            .args(["-append", "console=ttyS0 quiet panic=-1", "-kernel"])
            .arg(kernel)
            .arg("-initrd")
            .arg(self.folder.path().join("initrd"));
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            qemu.arg("-L").arg(self.tools.join(firmware));
        }
        Running::start(&mut qemu)
    }
}

/// The rest of the console's first line that begins with this word.
#[track_caller]
pub fn said<'a>(log: &'a str, word: &str) -> &'a str {
    let rest = log.lines().find_map(|line| line.strip_prefix(word)?.strip_prefix(' '));
    rest.unwrap_or_else(|| panic!("no {word}:\n{log}")).trim()
}
