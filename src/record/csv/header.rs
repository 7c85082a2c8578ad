//! The first row of a CSV file, which names its columns.

use anyhow::Result;

use super::dialect::Dialect;
use super::shape::Separator;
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
        let mut later = line.split(|&byte| byte == separator).skip(1).peekable();
        let is_padded = later.peek().is_some() && later.all(|name| name.starts_with(b" "));
        let separator = Separator { byte: separator, is_padded };
        let dialect = Dialect::new(separator, line.ends_with(b"\r\n"));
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

    pub fn has_all(&self, names: &[String]) -> bool {
        // A name that two columns have is there, and gets its own error later.
        names.iter().all(|name| !matches!(self.find(name), Ok(None)))
    }

    pub fn has_any(&self, names: &[String]) -> bool {
        names.chunks(1).any(|name| self.has_all(name))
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
        self.find(name)?.ok_or_else(|| Exit::Usage.because(self.lacks(name, true)))
    }

    /// The message for a name that no column has.
    pub fn lacks(&self, name: &str, may_be_title: bool) -> String {
        let hint = match self.names.len() {
            _ if !may_be_title => "",
            1 => "\n(if that line is a title, delete it, or name its separator with --delimiter)",
            _ => "\n(if that line is a title, delete it)",
        };
        let name = text::excerpt(name.as_bytes());
        format!(
            "there is no column {name}; the header, {}, has: {}{hint}",
            self.origin,
            self.listed()
        )
    }

    /// The names, for a message.
    fn listed(&self) -> String {
        const MOST: usize = 100;
        let shown = self
            .names
            .iter()
            .take(MOST)
            .map(|name| format!("\"{}\"", text::excerpt(name.as_bytes())));
        let more = (self.names.len() > MOST).then(|| "...".to_owned());
        shown.chain(more).collect::<Vec<_>>().join(", ")
    }
}
