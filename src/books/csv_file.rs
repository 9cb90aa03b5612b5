//! CSV files whose values Excel does not alter.

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use payonce_core::major_units;
use tempfile::NamedTempFile;
use uuid::Uuid;

/// Without it, Excel reads the file in the machine's own code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const EXCEL_ROWS: u64 = 1 << 20;
const EXCEL_DIGITS: usize = 15;
const MONTHS: &str =
    "january february march april may june july august september october november december";

/// Writes to a temporary file, which `finish` renames to `path`.
pub struct CsvFile {
    path: PathBuf,
    writer: csv::Writer<NamedTempFile>,
    rows: u64,
}

/// A value that is escaped for Excel. The default is an empty cell.
#[derive(Default)]
pub struct Cell<'a>(Cow<'a, str>);

impl<'a> Cell<'a> {
    /// For anything that a merchant, an operator or a provider wrote.
    pub fn text(text: &'a str) -> Self {
        Self(escape_text(text))
    }

    pub fn optional_text(text: Option<&'a str>) -> Self {
        text.map(Self::text).unwrap_or_default()
    }

    /// For our own dates, counts and ids, which need no escaping.
    pub fn plain(value: impl ToString) -> Self {
        Self(value.to_string().into())
    }

    pub fn id(id: Option<Uuid>) -> Self {
        id.map(Self::plain).unwrap_or_default()
    }

    /// An amount that Excel would round is written as text.
    pub fn money(minor_units: i128, currency: &str) -> Self {
        let number = major_units(minor_units, currency);
        let is_too_long = number.matches(char::is_numeric).count() > EXCEL_DIGITS;
        Self(if is_too_long { format!("'{number}") } else { number }.into())
    }
}

impl CsvFile {
    pub fn create(path: &Path, header: &str) -> anyhow::Result<Self> {
        let create = || {
            let is_replaceable = path.symlink_metadata().ok().is_none_or(|found| found.is_file());
            ensure!(is_replaceable, "it is not a regular file");
            let folder = path.parent().context("it is not a file's name")?;
            let mut file = NamedTempFile::new_in(folder)?;
            write!(file, "{BYTE_ORDER_MARK}{header}\r\n")?;
            Ok(csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(file))
        };
        Ok(Self { writer: create().with_context(|| unwritable(path))?, path: path.into(), rows: 1 })
    }

    pub fn write(&mut self, cells: &[Cell]) -> anyhow::Result<()> {
        self.rows += 1;
        let fields = cells.iter().map(|cell| cell.0.as_bytes());
        self.writer.write_record(fields).with_context(|| unwritable(&self.path))
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let Self { path, writer, rows } = self;
        let persist = || anyhow::Ok(writer.into_inner()?.persist(&path)?);
        persist().with_context(|| unwritable(&path))?;
        if rows > EXCEL_ROWS {
            let path = path.display();
            eprintln!("warning: {path} has {rows} rows, and Excel shows the first {EXCEL_ROWS}");
        }
        Ok(())
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Puts an apostrophe before whatever Excel would turn into a formula, a number or a date.
fn escape_text(text: &str) -> Cow<'_, str> {
    let mut escaped = Cow::from(text);
    // Where the list separator is a semicolon, Excel starts a new cell after each.
    if text.contains(';') {
        let is_formula =
            |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        let parts = text.split(';').enumerate().map(|(index, part)| {
            if index > 0 && is_formula(part) { format!("'{part}") } else { part.into() }
        });
        escaped = parts.collect::<Vec<_>>().join(";").into();
    }
    if stays_text(text) { escaped } else { format!("'{escaped}").into() }
}

fn stays_text(text: &str) -> bool {
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
    if word.is_empty() {
        return text.is_empty() || (text.len() == 36 && Uuid::try_parse(text).is_ok());
    }
    let word = word.to_ascii_lowercase();
    let is_month = word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(&word));
    let is_boolean = rest.is_empty() && ["true", "false"].contains(&word.as_str());
    !is_month && !is_boolean
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let plain =
            ["order-1", "주문-1", "marketing-1", "a;b", "01940c5e-7c3a-7b1e-9f2d-3c4b5a697887"];
        for text in plain {
            assert_eq!(escape_text(text), text);
        }
        for text in [
            "=1+1",
            "+1",
            "-1",
            "@SUM(A1)",
            "＝1",
            "\t=1",
            "'x",
            "007",
            "1e5",
            "3/4",
            "1월 2일",
            "12345678901234567890",
            "(5)",
            "$5",
            "#N/A",
            "TRUE",
            "MARCH1",
            "Sept-2",
        ] {
            assert_eq!(escape_text(text), format!("'{text}"));
        }
        assert_eq!(escape_text("a;=1+1;b"), "a;'=1+1;b");
    }

    #[test]
    fn money_keeps_every_digit() {
        for (amount, currency, written) in [
            (19_900, "KRW", "19900"),
            (-5, "USD", "-0.05"),
            (1_234, "KWD", "1.234"),
            (9_007_199_254_740_991, "KRW", "'9007199254740991"),
        ] {
            assert_eq!(Cell::money(amount, currency).0, written);
        }
    }
}
