//! Where a cluster lives: its data, its password and its log.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use nix::fcntl::OFlag;

use super::account::Account;
use super::tether::Shutdown;

/// Where root's cluster goes if PostgreSQL's user cannot enter the folder that root asked for.
const FALLBACK_PARENT: &str = "/var/lib/payonce-dev";

pub struct Folder {
    pub path: PathBuf,
    pub account: Account,
    /// We and each [`super::Tethered`] hold this open while we use the folder. For a kept folder it
    /// is a lock. For a temporary one it is a pipe: when it closes, the janitor removes the folder.
    pub in_use: OwnedFd,
    janitor: Option<Janitor>,
    /// A lock that this process alone holds.
    _owner: Option<File>,
}

impl Folder {
    pub async fn kept(parent: &Path) -> anyhow::Result<Self> {
        let Some(owner) = lock(parent, "owner.lock")? else {
            let parent = parent.display();
            bail!("another payonce dev is using {parent}; stop it, or choose another --data-dir");
        };
        let in_use = wait_until_unused(parent).await?.into();
        let parent = parent.canonicalize()?;
        let place = parent.join("postgres");
        let account = Account::for_cluster_in(&place)?;

        if place.symlink_metadata().is_err() {
            if account.can_enter(&parent) {
                create(&place, account)?;
            } else {
                create_public(Path::new(FALLBACK_PARENT))?;
                let outside = Path::new(FALLBACK_PARENT).join(unique_name());
                create(&outside, account)?;
                symlink(outside, &place)?;
            }
        }
        let advice = || format!("cannot use {}; remove it to start afresh", place.display());
        let path = place.canonicalize().with_context(advice)?;
        if !account.can_enter(&path) {
            bail!("{} belongs to another user, or lies where its own cannot enter", path.display());
        }
        Ok(Self { path, account, in_use, janitor: None, _owner: Some(owner) })
    }

    pub fn temporary() -> anyhow::Result<Self> {
        let account = Account::for_new_cluster()?;
        let usual = std::env::temp_dir().canonicalize().ok().filter(|it| account.can_enter(it));
        let path = usual.unwrap_or("/tmp".into()).join(unique_name());

        let (end_of_use, in_use) = std::io::pipe()?;
        let janitor = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; rm -rf "$0""#])
            .arg(&path)
            .stdin(end_of_use)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let janitor = Some(Janitor(janitor));
        let folder = Self { path, account, in_use: in_use.into(), janitor, _owner: None };
        create(&folder.path, account)?;
        Ok(folder)
    }

    pub fn is_temporary(&self) -> bool {
        self.janitor.is_some()
    }

    /// Data that is about to be removed is not worth a checkpoint.
    pub fn default_shutdown(&self) -> Shutdown {
        if self.is_temporary() { Shutdown::Immediate } else { Shutdown::Fast }
    }

    /// An empty log for the next program.
    pub fn new_log(&self) -> anyhow::Result<File> {
        // Root must not follow a link that the folder's owner left here.
        let no_links = OFlag::O_NOFOLLOW.bits();
        let path = self.path.join("log");
        let log = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .custom_flags(no_links)
            .open(&path);
        let log = log.with_context(|| format!("cannot write {}", path.display()))?;
        self.account.take_over(&path)?;
        Ok(log)
    }

    pub fn last_log_lines(&self) -> String {
        let log = fs::read(self.path.join("log")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

/// Removes a temporary folder. It is a process of its own, so that it also works when we are killed.
struct Janitor(Child);

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

pub fn random_secret() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

/// Replaces a file, all at once, with one that only its owner can read.
pub fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// `None` while another process holds the lock.
fn lock(folder: &Path, name: &str) -> anyhow::Result<Option<File>> {
    let open = |()| File::options().append(true).create(true).open(folder.join(name));
    let file = fs::create_dir_all(folder).and_then(open);
    let file = file.with_context(|| format!("cannot write in {}", folder.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", folder.display()),
    }
}

/// The server of an owner that was just killed may still be writing its checkpoint.
async fn wait_until_unused(folder: &Path) -> anyhow::Result<File> {
    let deadline = Instant::now() + super::START_TIMEOUT;
    loop {
        if let Some(in_use) = lock(folder, "postgres.lock")? {
            return Ok(in_use);
        }
        let may_still_stop = Instant::now() < deadline;
        ensure!(may_still_stop, "the PostgreSQL in {} has not stopped", folder.display());
        tokio::time::sleep(super::POLL_INTERVAL).await;
    }
}

fn unique_name() -> String {
    format!("payonce-postgres-{:016x}", rand::random::<u64>())
}

fn create(path: &Path, account: Account) -> anyhow::Result<()> {
    let created = DirBuilder::new().mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))?;
    account.take_over(path)
}

/// Creates a folder that PostgreSQL's user can enter, whatever our umask.
pub fn create_public(path: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
        .with_context(|| format!("cannot create {}", path.display()))
}
