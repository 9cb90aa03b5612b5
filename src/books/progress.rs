use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish};

const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// What a long run is doing: a spinner on a terminal, and otherwise a log line now and then.
pub struct Progress {
    spinner: ProgressBar,
    last_logged: Cell<Instant>,
}

impl Progress {
    pub fn on_terminal() -> Self {
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(120));
        Self { spinner, ..Self::in_log() }
    }

    pub fn in_log() -> Self {
        Self { spinner: ProgressBar::hidden(), last_logged: Cell::new(Instant::now()) }
    }

    pub fn show(&self, doing: String) {
        if !self.spinner.is_hidden() {
            self.spinner.set_message(doing);
        } else if self.last_logged.get().elapsed() >= LOG_INTERVAL {
            self.last_logged.set(Instant::now());
            tracing::info!("{doing}");
        }
    }

    pub fn count(&self, doing: std::fmt::Arguments, done: usize) {
        self.show(format!("{doing}: {} so far", HumanCount(done as u64)));
    }
}
