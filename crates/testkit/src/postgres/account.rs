//! PostgreSQL refuses to run as root, so root runs it as someone else.

use std::ffi::OsStr;
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use nix::unistd::{Uid, User};

#[derive(Clone, Copy)]
pub enum Account {
    Ours,
    Other { uid: u32, gid: u32 },
}

impl Account {
    pub fn for_new_cluster() -> anyhow::Result<Self> {
        if !Uid::effective().is_root() {
            return Ok(Self::Ours);
        }
        let user =
            ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?);
        let user = user.context(
            "PostgreSQL refuses to run as root, and there is no user postgres or nobody; \
             run this as an ordinary user",
        )?;
        Ok(Self::Other { uid: user.uid.as_raw(), gid: user.gid.as_raw() })
    }

    /// A cluster runs only as the user who owns it.
    pub fn for_cluster_in(folder: &Path) -> anyhow::Result<Self> {
        match folder.metadata() {
            Ok(owner) if Uid::effective().is_root() && owner.uid() != 0 => {
                Ok(Self::Other { uid: owner.uid(), gid: owner.gid() })
            }
            _ => Self::for_new_cluster(),
        }
    }

    /// Clears the environment, since `PGDATA` and the like are meant for some other server.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "LD_LIBRARY_PATH"];
        let kept = kept.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(kept).env("LC_ALL", "C").current_dir("/");
        if let Self::Other { uid, gid } = self {
            command.uid(uid).gid(gid);
        }
        command
    }

    pub fn can_enter(self, folder: &Path) -> bool {
        self.command("/bin/sh").args(["-c", ":"]).current_dir(folder).status().is_ok()
    }

    pub fn take_over(self, path: &Path) -> anyhow::Result<()> {
        let Self::Other { uid, gid } = self else { return Ok(()) };
        lchown(path, Some(uid), Some(gid))
            .with_context(|| format!("cannot give {} to user {uid}", path.display()))
    }
}
