//! The file that `prune --out` appends to.

use std::fs::{File, Permissions};
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde::de::IgnoredAny;

const OWNER_ONLY: u32 = 0o600;
const LINE_START: &[u8] = br#"{"merchant":"#;

pub struct Archive {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Archive {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            // A pipe or a device cannot promise that it has kept what it took.
            let is_regular = path.metadata().ok().is_none_or(|found| found.is_file());
            ensure!(is_regular, "it is not a regular file");
            let file =
                File::options().read(true).append(true).create(true).mode(OWNER_ONLY).open(path)?;
            file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
            end_last_line(&file)?;
            // A new file survives a crash only once its folder is on disk too.
            File::open(path.canonicalize()?.parent().context("it has no folder")?)?.sync_all()?;
            Ok(BufWriter::new(file))
        };
        Ok(Self { file: open().with_context(|| unwritable(path))?, path: path.into() })
    }

    /// `line` must begin with its `merchant`.
    pub fn append(&mut self, line: &impl Serialize) -> anyhow::Result<()> {
        let written = serde_json::to_writer(&mut self.file, line).map_err(Into::into);
        written.and_then(|()| self.file.write_all(b"\n")).with_context(|| unwritable(&self.path))
    }

    /// Returns once every line is on disk.
    pub fn sync(&mut self) -> anyhow::Result<()> {
        let synced = self.file.flush().and_then(|()| self.file.get_ref().sync_all());
        synced.with_context(|| unwritable(&self.path))
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Drops a line that an earlier run tore, whose order it therefore did not delete. Anything else
/// that lacks its newline gets one.
fn end_last_line(mut file: &File) -> std::io::Result<()> {
    let length = file.metadata()?.len();
    let start = start_of_last_line(file, length)?;
    if start == length {
        return Ok(());
    }
    let mut head = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(LINE_START.len() as u64).read_to_end(&mut head)?;
    file.seek(SeekFrom::Start(start))?;
    let is_torn = LINE_START.starts_with(&head)
        && serde_json::from_reader::<_, IgnoredAny>(BufReader::new(file))
            .is_err_and(|it| !it.is_io());
    if is_torn { file.set_len(start) } else { file.write_all(b"\n") }
}

fn start_of_last_line(file: &File, mut end: u64) -> std::io::Result<u64> {
    let mut block = [0; 8192];
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(newline) = block.iter().rposition(|byte| *byte == b'\n') {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_torn_line_is_dropped() {
        let whole = r#"{"merchant":"a"}"#;
        let long = format!(r#"{{"merchant":"{}"#, "a".repeat(20_000));
        for (found, kept) in [
            (String::new(), String::new()),
            (format!("{whole}\n"), format!("{whole}\n")),
            (whole.into(), format!("{whole}\n")),
            (format!("{whole}\n{{\"mer"), format!("{whole}\n")),
            (format!("{whole}\n{long}"), format!("{whole}\n")),
            (long, String::new()),
            ("someone's notes".into(), "someone's notes\n".into()),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, found).unwrap();
            let mut archive = Archive::open(file.path()).unwrap();
            archive.append(&7).and_then(|()| archive.sync()).unwrap();
            assert_eq!(std::fs::read_to_string(&file).unwrap(), kept + "7\n");
        }
    }
}
