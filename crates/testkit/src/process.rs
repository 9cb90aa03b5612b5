//! Child processes whose output is kept, and which die with their parent.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Set this variable on a command to give its process that hard limit on open files.
pub const OPEN_FILES: &str = "TEST_OPEN_FILES";

/// Starts a watcher, then execs the program. If we are killed, our pipe closes with no line written
/// to it, and the watcher kills the program.
const TETHER: &str =
    r#"exec 3<&0; (read -r _ <&3 || kill -s KILL $$) >/dev/null 2>&1 & exec "$@" 3<&- </dev/null"#;
/// Ample for a start on a loaded machine.
const PRINT_TIMEOUT: Duration = Duration::from_secs(60);
const LINES_SHOWN: usize = 80;

/// Killed on drop. Its output goes to temporary files, so it never blocks on a full pipe.
pub struct Process {
    pub name: String,
    child: Mutex<Child>,
    stdout: File,
    stderr: File,
}

impl Process {
    /// Uses the command's program, arguments, added variables and folder.
    pub fn spawn(command: &Command) -> anyhow::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        let script = format!(r#"[ -z "${OPEN_FILES}" ] || ulimit -n "${OPEN_FILES}"; {TETHER}"#);
        shell.args(["-c", &script, "tether"]).arg(command.get_program()).args(command.get_args());
        // The child must not inherit production settings from the user's shell.
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let is_ours =
                ["PAYONCE_", "SANDBOX_", OPEN_FILES].iter().any(|it| upper.starts_with(it));
            if is_ours || upper.ends_with("_PROXY") {
                shell.env_remove(name);
            }
        }
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));

        let output = || tempfile::tempfile().or_else(|_| tempfile::tempfile_in("/tmp"));
        let (stdout, stderr) = (output()?, output()?);
        shell.stdin(Stdio::piped()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let name = format!("{:?}", command.get_args().collect::<Vec<_>>());
        let child = shell.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child: Mutex::new(child), stdout, stderr })
    }

    pub fn id(&self) -> u32 {
        self.child().id()
    }

    pub fn stdout(&self) -> String {
        self.read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        self.read(&self.stderr)
    }

    /// Waits for a line of standard output that holds `marker`, and returns the rest of that line.
    pub async fn printed(&self, marker: &str) -> anyhow::Result<String> {
        let deadline = Instant::now() + PRINT_TIMEOUT;
        loop {
            let may_still_print = self.is_running() && Instant::now() < deadline;
            if let Some((_, rest)) = self.stdout().lines().find_map(|it| it.split_once(marker)) {
                return Ok(rest.into());
            }
            ensure!(may_still_print, "{} did not print {marker:?}:\n{}", self.name, self.tail());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its id may belong to another process.
        if self.is_running() {
            let _ = kill(Pid::from_raw(self.id() as i32), signal);
        }
    }

    /// `kill -9`. The process is gone when this returns.
    pub fn kill(&mut self) {
        let mut child = self.child();
        let _ = child.kill();
        dismiss_watcher(&mut child);
        let _ = child.wait();
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.try_wait()
    }

    fn is_running(&self) -> bool {
        self.try_wait().is_none()
    }

    fn try_wait(&self) -> Option<ExitStatus> {
        let mut child = self.child();
        child.try_wait().ok()?.inspect(|_| dismiss_watcher(&mut child))
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Leaves out a line that is still being written.
    fn read(&self, output: &File) -> String {
        let is_running = self.is_running();
        let mut bytes = vec![0; output.metadata().map_or(0, |file| file.len() as usize)];
        // The child shares the file's offset, so reading must not move it.
        let _ = output.read_exact_at(&mut bytes, 0);
        if is_running {
            bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn tail(&self) -> String {
        let output = self.stdout() + &self.stderr();
        let lines: Vec<&str> = output.lines().collect();
        lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("---- the last output of {} ----\n{}", self.name, self.tail());
        }
    }
}

fn dismiss_watcher(child: &mut Child) {
    if let Some(mut pipe) = child.stdin.take() {
        let _ = pipe.write_all(b"\n");
    }
}
