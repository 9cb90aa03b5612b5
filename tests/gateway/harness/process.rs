//! Child processes whose output is kept, and which die with the test.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{eventually, until};

/// Becomes the program, and leaves a watcher that kills it if our pipe ends without a goodbye.
const TETHER: &str =
    r#"exec 3<&0; (read -r _ <&3 || kill -s KILL $$) >/dev/null 2>&1 & exec "$@" 3<&- </dev/null"#;
const LINES_SHOWN: usize = 80;

/// A variable that gives a process this hard limit on open files.
pub const OPEN_FILES: &str = "TEST_OPEN_FILES";

/// The real binary, for [`Process::spawn`].
pub fn payonce(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_payonce"));
    command.args(arguments);
    command
}

pub struct Process {
    name: String,
    child: Child,
    tether: Option<ChildStdin>,
    stdout: Captured,
    stderr: Captured,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Takes the command's program, arguments, added variables and folder.
    pub fn spawn(command: &Command) -> Self {
        let mut shell = Command::new("/bin/sh");
        let script = format!(r#"[ -z "${OPEN_FILES}" ] || ulimit -n "${OPEN_FILES}"; {TETHER}"#);
        shell.args(["-c", &script, "tether"]).arg(command.get_program()).args(command.get_args());
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.starts_with("PAYONCE_") || upper.ends_with("_PROXY") {
                shell.env_remove(name);
            }
        }
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let mut child = shell.spawn().unwrap();
        Self {
            name: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            tether: child.stdin.take(),
            stdout: Captured::of(child.stdout.take().unwrap()),
            stderr: Captured::of(child.stderr.take().unwrap()),
            child,
        }
    }

    pub async fn run(command: &Command) -> Finished {
        Self::spawn(command).finished().await
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits for a line of standard output that holds `marker`, and returns the rest of it.
    pub async fn printed(&self, marker: &str) -> String {
        eventually(&format!("{} prints {marker:?}", self.name), async || {
            let ended = self.stdout.has_ended() && self.stderr.has_ended();
            let rest =
                self.stdout().lines().find_map(|line| Some(line.split_once(marker)?.1.into()));
            assert!(rest.is_some() || !ended, "{} ended before it printed {marker:?}", self.name);
            rest
        })
        .await
    }

    pub async fn listening(&self, what: &str) -> SocketAddr {
        self.printed(&format!("{what} listening on http://")).await.trim().parse().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it is reaped, its id may be another's.
        if self.exit_status().is_none() {
            kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        }
    }

    /// Changes the soft limit while it runs. What is open stays open.
    #[cfg(target_os = "linux")]
    pub fn limit_open_files(&self, limit: u64) {
        let (id, files) = (self.child.id() as i32, rlimit::Resource::NOFILE);
        let (mut soft, mut hard) = (0, 0);
        rlimit::prlimit(id, files, None, Some((&mut soft, &mut hard))).unwrap();
        rlimit::prlimit(id, files, Some((limit, hard)), None).unwrap();
    }

    /// `kill -9`, and it is gone when this returns.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.dismiss_watcher();
    }

    pub async fn finished(&mut self) -> Finished {
        let what = format!("{} ends", self.name);
        let status = eventually(&what, async || self.exit_status()).await;
        until(&what, async || self.stdout.has_ended() && self.stderr.has_ended()).await;
        Finished { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap().inspect(|_| self.dismiss_watcher())
    }

    fn dismiss_watcher(&mut self) {
        if let Some(mut tether) = self.tether.take() {
            let _ = tether.write_all(b"\n");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.stdout() + &self.stderr();
            let lines: Vec<&str> = output.lines().collect();
            let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            eprintln!("---- the last output of {} ----\n{last}", self.name);
        }
    }
}

struct Captured {
    text: Arc<Mutex<String>>,
    reader: JoinHandle<()>,
}

impl Captured {
    fn of(pipe: impl Read + Send + 'static) -> Self {
        let text = Arc::<Mutex<String>>::default();
        let shared = text.clone();
        let reader = std::thread::spawn(move || {
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                *shared.lock().unwrap() += &format!("{}\n", String::from_utf8_lossy(&line));
            }
        });
        Self { text, reader }
    }

    fn text(&self) -> String {
        self.text.lock().unwrap().clone()
    }

    fn has_ended(&self) -> bool {
        self.reader.is_finished()
    }
}
