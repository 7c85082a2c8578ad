//! The first row of a CSV file, which names its columns.

use anyhow::{Result, ensure};

use super::dialect::Dialect;
use crate::exit::Exit;
use crate::record::records::Framing;
use crate::text;

#[derive(Clone, Debug)]
pub struct Header {
    line: Vec<u8>,
    /// Without outer blanks.
    names: Vec<String>,
    dialect: Dialect,
    /// The file and line that it came from, for messages.
    origin: String,
}

impl Header {
    pub fn new(line: &[u8], separator: u8, origin: String) -> Header {
        let dialect = Dialect::of_header(line, separator);
        let names = dialect.fields(Framing::LINES.text(line));
        let names = names.map(|name| String::from_utf8_lossy(&name).trim().to_owned()).collect();
        let mut line = line.to_vec();
        if !line.ends_with(b"\n") {
            line.push(b'\n');
        }
        Header { line, names, dialect, origin }
    }

    /// As it was read, with a line ending.
    pub fn line(&self) -> &[u8] {
        &self.line
    }

    /// Without byte-order mark or line ending.
    pub fn text(&self) -> &[u8] {
        Framing::LINES.text(&self.line)
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// A row may leave out the last columns if they have no names, as a stray separator makes.
    pub fn fits(&self, fields: usize) -> bool {
        self.names.get(fields..).is_some_and(|missing| missing.iter().all(String::is_empty))
    }

    /// In a list of words headed "word", that word may well come again as data.
    #[inline]
    pub fn is_repeated_by(&self, row: &[u8]) -> bool {
        self.names.len() > 1 && Framing::LINES.text(row) == self.text()
    }

    /// How many of `names` it has. One that two columns have counts, and gets its own error later.
    pub fn count_of(&self, names: &[String]) -> usize {
        names.iter().filter(|name| !matches!(self.find(name), Ok(None))).count()
    }

    pub fn has_same_columns(&self, other: &Header) -> bool {
        let folded = |name: &String| name.to_lowercase();
        self.names.iter().map(folded).eq(other.names.iter().map(folded))
    }

    /// The column, from 0, that has this name or else this number. Two that fit are a usage error.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let name = name.trim();
        let columns_where = |fits: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.names.len()).filter(|&column| fits(&self.names[column])).collect()
        };
        let mut columns = columns_where(&|known| known == name);
        if columns.is_empty() {
            let folded = name.to_lowercase();
            columns = columns_where(&|known| known.to_lowercase() == folded);
        }
        match columns[..] {
            _ if name.is_empty() => Ok(None),
            [] => {
                let column = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
                Ok(column.filter(|&column| column < self.names.len()))
            }
            [column] => Ok(Some(column)),
            [first, second, ..] => Err(Exit::Usage.because(format!(
                "columns {} and {} in {} are both called {}; use the number of the one you mean",
                first + 1,
                second + 1,
                self.origin,
                text::excerpt(name.as_bytes()),
            ))),
        }
    }

    /// Like `find`, but a column that is not there is a usage error too.
    pub fn column(&self, name: &str) -> Result<usize> {
        self.find(name)?.ok_or_else(|| Exit::Usage.because(self.lacks(name)))
    }

    /// The message for a name that no column has.
    pub fn lacks(&self, name: &str) -> String {
        const MOST_LISTED: usize = 100;
        let quoted = |name: &String| format!("\"{}\"", text::excerpt(name.as_bytes()));
        let listed = Vec::from_iter(self.names.iter().take(MOST_LISTED).map(quoted)).join(", ");
        let more = if self.names.len() > MOST_LISTED { ", ..." } else { "" };
        format!(
            "there is no column {}; the header, {}, has: {listed}{more}\n\
             (if that line is a title, delete it; if it is split wrongly, give --delimiter)",
            text::excerpt(name.as_bytes()),
            self.origin,
        )
    }

    /// For a first row that no name in COMMAND shows to be the header.
    pub(super) fn refuse_title_or_data(&self) -> Result<()> {
        let Header { names, origin, .. } = self;
        // A spreadsheet pads a title with separators, to the width of the table.
        ensure!(
            names.len() == 1 || !self.fits(1),
            "{origin} names only its first column, so it looks like a title; delete the lines above the header, or name each column"
        );
        let is_number =
            |name: &String| !name.contains(char::is_alphabetic) && name.parse::<f64>().is_ok();
        let is_address = |name: &String| {
            let is_email = name
                .split_once('@')
                .is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
            !name.contains(' ') && (is_email || name.contains("://"))
        };
        ensure!(
            !names.iter().all(is_number) && !names.iter().any(is_address),
            "{origin} looks like data, not a header: `{}`; add a line above it that names the columns, or use --delimiter without --csv",
            text::excerpt(self.text()),
        );
        Ok(())
    }
}
