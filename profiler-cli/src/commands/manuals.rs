//! `renderprof manuals`, for packagers.

use anyhow::Context;
use clap_complete::Shell;
use std::{fs, path::PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as /usr/local/share
    #[arg(value_name = "DIR")]
    share: PathBuf,
}

pub fn run(Arguments { share }: Arguments, mut command: clap::Command) -> anyhow::Result<()> {
    let folder = |name: &str| {
        let path = share.join(name);
        fs::create_dir_all(&path)
            .with_context(|| format!("cannot make {}", path.display()))
            .map(|()| path)
    };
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
    Ok(clap_mangen::generate_to(command, folder("man/man1")?)?)
}
