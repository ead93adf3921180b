//! The user behind sudo, who should run the command and own the files.

use anyhow::Context;
use nix::unistd::{self, Gid, Uid, User};
use std::{
    env,
    ffi::CString,
    io,
    os::unix::{fs, process::CommandExt},
    path::Path,
    process::Command,
};

#[derive(Clone)]
pub struct Caller {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    account: Option<User>,
}

impl Caller {
    /// `None` unless this process is root by way of sudo.
    pub fn find() -> anyhow::Result<Option<Self>> {
        let id = |variable| env::var(variable).ok()?.parse::<u32>().ok();
        let Some(uid) = id("SUDO_UID")
            .map(Uid::from_raw)
            .filter(|uid| !uid.is_root() && Uid::effective().is_root())
        else {
            return Ok(None);
        };
        let account = User::from_uid(uid).context("cannot look up the user who called sudo")?;
        let gid = id("SUDO_GID").map(Gid::from_raw).or(account.as_ref().map(|account| account.gid));
        let gid = gid.context("SUDO_UID is set, but SUDO_GID is not")?;
        let groups = match &account {
            Some(account) => unistd::getgrouplist(&CString::new(account.name.as_str())?, gid)?,
            None => vec![gid],
        };
        Ok(Some(Self { uid, gid, groups, account }))
    }

    pub fn give(&self, path: &Path) -> io::Result<()> {
        fs::lchown(path, Some(self.uid.as_raw()), Some(self.gid.as_raw()))
    }

    /// From now on this thread has their rights to files, and they own what it makes.
    pub fn use_files_as_theirs(&self) {
        unistd::setfsgid(self.gid);
        unistd::setfsuid(self.uid);
    }

    #[expect(unsafe_code, reason = "std has no stable way to set a child's groups")]
    pub fn impersonate(&self, command: &mut Command) {
        if let Some(account) = &self.account {
            command
                .env("HOME", &account.dir)
                .env("USER", &account.name)
                .env("LOGNAME", &account.name);
        }
        let (uid, gid, groups) = (self.uid, self.gid, self.groups.clone());
        // SAFETY: between fork and exec the closure only makes three system calls.
        unsafe {
            command.pre_exec(move || {
                unistd::setgroups(&groups)?;
                unistd::setgid(gid)?;
                Ok(unistd::setuid(uid)?)
            });
        }
    }
}
