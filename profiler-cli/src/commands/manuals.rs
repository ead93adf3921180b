//! `renderprof manuals`, for packagers.

use clap_complete::Shell;
use std::{fs, io, path::PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as /usr/local/share
    #[arg(value_name = "DIR")]
    share: PathBuf,
}

pub fn run(Arguments { share }: Arguments, mut command: clap::Command) -> io::Result<()> {
    let folder = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    for (shell, folder_name, file_name) in [
        (Shell::Bash, "bash-completion/completions", "renderprof"),
        (Shell::Zsh, "zsh/vendor-completions", "_renderprof"),
        (Shell::Fish, "fish/vendor_completions.d", "renderprof.fish"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command.clone(), "renderprof", &mut script);
        fs::write(folder(folder_name)?.join(file_name), script)?;
    }
    command = command.disable_help_subcommand(true);
    clap_mangen::generate_to(command, folder("man/man1")?)
}
