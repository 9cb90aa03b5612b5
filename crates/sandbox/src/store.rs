//! The ledger behind its lock, with the journal that lets it survive a restart.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use actix_web::http::StatusCode;
use anyhow::Context;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::{Change, Ledger, Payment, Refusal, Text};
use super::reply::Problem;
use super::transactions::Transaction;

pub struct Store(Mutex<State>);

struct State {
    ledger: Ledger,
    journal: Option<Journal>,
}

/// A JSON line for each change, written before it is applied. There is no fsync, so the file
/// survives `kill -9`, but not a power cut.
struct Journal {
    file: File,
    length: u64,
}

#[derive(Serialize, Deserialize)]
enum Entry<C> {
    Payment(Text, C, Timestamp),
    Plant(Transaction),
    Remove(Text, Option<Text>),
}

impl Store {
    pub fn open(state_file: Option<&Path>) -> anyhow::Result<Self> {
        let mut ledger = Ledger::default();
        let replay = |path: &Path| {
            Journal::replay(path, &mut ledger)
                .with_context(|| format!("cannot open the sandbox's ledger {}", path.display()))
        };
        let journal = state_file.map(replay).transpose()?;
        Ok(Self(Mutex::new(State { ledger, journal })))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.lock().ledger)
    }

    /// Makes the change, and lets `read` see its result before anything else happens.
    pub fn change<T>(
        &self,
        reference: &Text,
        change: Change,
        read: impl FnOnce(&Payment) -> T,
    ) -> Result<T, Problem> {
        let (mut state, at) = (self.lock(), Timestamp::now());
        state.record(|| Entry::Payment(reference.clone(), &change, at))?;
        Ok(read(state.ledger.apply(reference, change, at)?))
    }

    pub fn plant(&self, transaction: Transaction) -> Result<(), Problem> {
        let mut state = self.lock();
        state.record(|| Entry::Plant(transaction.clone()))?;
        state.ledger.transactions.insert(transaction);
        Ok(())
    }

    pub fn remove(&self, reference: Text, refund_reference: Option<Text>) -> Result<(), Problem> {
        let mut state = self.lock();
        state.record(|| Entry::Remove(reference.clone(), refund_reference.clone()))?;
        match state.ledger.transactions.remove(&reference, refund_reference.as_deref()) {
            0 => Err(Refusal::NotFound.into()),
            _ => Ok(()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn record<'a>(&mut self, entry: impl FnOnce() -> Entry<&'a Change>) -> Result<(), Problem> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        journal.append(&entry()).map_err(|error| {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "state_file_unwritable", error)
        })
    }
}

impl Journal {
    fn replay(path: &Path, ledger: &mut Ledger) -> anyhow::Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        file.try_lock().context("another sandbox is using it")?;
        let (mut reader, mut line, mut length) = (BufReader::new(&file), Vec::new(), 0);
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let entry = serde_json::from_slice(&line)
                .with_context(|| format!("the entry at byte {length} is damaged"))?;
            match entry {
                // A change that the ledger refused before the restart is refused again here.
                Entry::Payment(reference, change, at) => _ = ledger.apply(&reference, change, at),
                Entry::Plant(transaction) => ledger.transactions.insert(transaction),
                Entry::Remove(reference, refund) => {
                    ledger.transactions.remove(&reference, refund.as_deref());
                }
            }
            length += line.len() as u64;
            line.clear();
        }
        // An entry that was cut short was never applied or answered.
        anyhow::ensure!(line.first().is_none_or(|&byte| byte == b'{'), "it is not a ledger");
        file.set_len(length)?;
        Ok(Self { file, length })
    }

    fn append(&mut self, entry: &Entry<&Change>) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        if let Err(error) = self.file.write_all(&line) {
            self.file.set_len(self.length)?;
            return Err(error);
        }
        self.length += line.len() as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::Status;
    use crate::ledger::tests::authorize;

    #[test]
    fn the_ledger_survives_a_restart_in_the_middle_of_a_write() {
        let mut file = tempfile::NamedTempFile::with_prefix("ledger").unwrap();
        let (path, reference) = (file.path().to_owned(), Text::from("주문 \"1\"\n"));
        let apply = |change| {
            let store = Store::open(Some(&path)).unwrap();
            store.change(&reference, change, |payment| payment.status).ok()
        };

        assert_eq!(apply(authorize(Status::Authorized, false)), Some(Status::Authorized));
        io::Seek::seek(&mut file, io::SeekFrom::End(0)).unwrap();
        file.write_all(b"{\"Payment\":[\"cut sh").unwrap();
        assert_eq!(apply(Change::Capture { amount: None }), Some(Status::Captured));
        assert_eq!(apply(Change::Void), None);
        let store = Store::open(Some(&path)).unwrap();
        assert_eq!(store.read(|ledger| ledger.transactions.all().count()), 1);
    }
}
