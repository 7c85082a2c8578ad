//! Groups lines into CSV rows, and stops at the first that could be misread.
//!
//! The caller shows `Csv::next` the whole lines that it has, and consumes the `Stretch` that comes
//! back before it asks again.

use std::cell::Cell;

use anyhow::{Error, Result, anyhow, bail, ensure};

use super::dialect::Dialect;
use super::header::Header;
use super::shape::{Shape, ShapeCheck, likeliest_separator};
use crate::record::grouping::{Content, Following, Stretch};
use crate::record::records::{Framing, Records, cost_of, count};
use crate::units::Cost;
use crate::{notice, text};

/// A quote that is open for longer than this was left open by mistake.
const LONGEST_OPEN_ROW: usize = 16 << 20;
/// How many lines are searched for the columns that a command names.
const MOST_TITLE_LINES: usize = 100;
/// A header of one column is a title if one of this many rows below it has more.
const ROWS_BELOW_TITLE: usize = 5;

#[derive(Default)]
pub struct Csv {
    given_separator: Option<u8>,
    /// `None` for a stream.
    named_columns: Option<Vec<String>>,
    /// The first file's.
    pub header: Option<Header>,
    /// The rows at hand lack the named columns, and more rows are awaited.
    pub is_seeking_header: bool,
    has_rows: bool,
    file: FileState,
}

#[derive(Default)]
struct FileState {
    name: String,
    lines_read: u64,
    /// What a `sep=` line says, which is how Excel is told of the separator.
    declared_separator: Option<u8>,
    is_past_header: bool,
    open_row: Cell<ShapeCheck>,
}

impl Csv {
    /// If rows become jobs, `named_columns` are those that their command needs.
    pub fn new(given_separator: Option<u8>, named_columns: Option<Vec<String>>) -> Csv {
        Csv { given_separator, named_columns, ..Csv::default() }
    }

    pub fn start_file(&mut self, name: String) {
        self.file = FileState { name, ..FileState::default() };
    }

    /// `None` asks for the same lines again with more after them.
    pub fn next(&mut self, lines: &[u8], following: Following) -> Result<Option<Stretch>> {
        let stretch = match &self.header {
            _ if lines.is_empty() => None,
            Some(header) if self.file.is_past_header => self.next_rows(header, lines, following)?,
            _ => self.next_header(lines, following)?,
        };
        Ok(stretch.inspect(|stretch| {
            self.file.lines_read += stretch.lines.records;
            self.has_rows |= matches!(stretch.content, Content::Records | Content::Group);
        }))
    }

    fn next_header(&mut self, lines: &[u8], following: Following) -> Result<Option<Stretch>> {
        let surplus = |lines| Ok(Some(Stretch { lines, content: Content::Surplus }));
        let first_line = &lines[..Framing::LINES.first_length(lines)];
        match Framing::LINES.text(first_line) {
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                bail!("{} is a workbook; save its sheet as CSV UTF-8", self.file.name)
            }
            [0, ..] | [_, 0, ..] => bail!(
                "{} has NUL bytes, as UTF-16 with no byte-order mark does; save it as CSV UTF-8",
                self.place()
            ),
            [b's', b'e', b'p', b'=', byte] | [b'"', b's', b'e', b'p', b'=', byte, b'"'] => {
                self.file.declared_separator = Some(*byte);
                return surplus(cost_of(1, first_line.len()));
            }
            _ => {}
        }
        let (title, has_all) = self.title(lines);
        self.is_seeking_header = !has_all
            && following == Following::More
            && count(b'\n', lines) < MOST_TITLE_LINES as u64;
        if self.is_seeking_header {
            return Ok(None);
        }
        if !title.is_zero() {
            if lines[..title.bytes as usize].iter().any(u8::is_ascii_alphanumeric) {
                let (line, file) = (self.file.lines_read + title.records + 1, &self.file.name);
                let skipped = text::count(title.records, "line");
                notice::post(format!(
                    "the header is line {line} of {file}; skipped {skipped} above it"
                ));
            }
            return surplus(title);
        }
        let separator = self.separator_of(lines);
        let Some((row, _)) = self.first_row(lines, &Dialect::bare(separator), following)? else {
            return Ok(None);
        };
        let line = &lines[..row.bytes as usize];
        let content = if !is_blank(line, separator) {
            self.accept_header(Header::new(line, separator, self.place()))?
        } else if self.header.is_some() {
            Content::EmptyRows
        } else {
            Content::Surplus
        };
        Ok(Some(Stretch { lines: row, content }))
    }

    fn accept_header(&mut self, header: Header) -> Result<Content> {
        self.file.is_past_header = true;
        if !self.is_known_by_its_names(&header) {
            header.refuse_title_or_data()?;
        }
        let Some(first) = &self.header else {
            self.header = Some(header);
            return Ok(Content::Header);
        };
        let spacing = |header: &Header| (header.dialect().separator, header.dialect().is_padded);
        ensure!(
            first.has_same_columns(&header) && spacing(first) == spacing(&header),
            "{} is another header than {}: `{}` after `{}`; give each FILE the same one, or run them one at a time",
            header.origin(),
            first.origin(),
            text::excerpt(header.text()),
            text::excerpt(first.text()),
        );
        Ok(Content::Surplus)
    }

    fn separator_of(&self, lines: &[u8]) -> u8 {
        let has_bar = || lines[..Framing::LINES.first_length(lines)].contains(&b'|');
        let found = || likeliest_separator(lines, 1).or_else(|| has_bar().then_some(b'|'));
        self.given_separator.or(self.file.declared_separator).or_else(found).unwrap_or(b',')
    }

    fn is_known_by_its_names(&self, header: &Header) -> bool {
        let names = self.named_columns.as_deref().unwrap_or_default();
        !names.is_empty() && header.count_of(names) == names.len()
    }

    /// The lines above the first row that has most of the named columns, and whether it has all.
    /// So even where a name is mistyped, the error lists the true header's columns.
    fn title(&self, lines: &[u8]) -> (Cost, bool) {
        let names = self.named_columns.as_deref().unwrap_or_default();
        let (mut above, mut title, mut most) = (Cost::ZERO, Cost::ZERO, 0);
        for line in lines.split_inclusive(|&byte| byte == b'\n').take(MOST_TITLE_LINES) {
            let rest = &lines[above.bytes as usize..];
            let separator = self.separator_of(rest);
            let shape = ShapeCheck::default().advance(rest, &Dialect::bare(separator), true);
            if let Shape::Row { length, .. } = shape {
                let found = Header::new(&rest[..length], separator, String::new()).count_of(names);
                if found > most {
                    (title, most) = (above, found);
                }
            }
            if most == names.len() {
                break;
            }
            above += cost_of(1, line.len());
        }
        (title, most == names.len())
    }

    fn next_rows(
        &self,
        header: &Header,
        lines: &[u8],
        following: Following,
    ) -> Result<Option<Stretch>> {
        let Some((mut row, fields)) = self.first_row(lines, header.dialect(), following)? else {
            return Ok(None);
        };
        let (line, rest) = lines.split_at(row.bytes as usize);
        let content = if is_blank(line, header.dialect().separator) {
            Content::EmptyRows
        } else if header.is_repeated_by(line) && self.named_columns.is_some() {
            notice::once(|| {
                format!("{} repeats the header, and is skipped, as is any like it", self.place())
            });
            Content::Surplus
        } else if self.is_below_title(header, lines) {
            bail!(
                "{} has one field and lines below it have more, so it looks like a title; delete the lines above the header\n\
                 (if the file has one column, put quotes around its values)",
                header.origin()
            );
        } else if !header.fits(fields) {
            return Err(self.ragged(header, fields));
        } else if row.records > 1 {
            Content::Group
        } else {
            row += plain_rows(rest, header);
            Content::Records
        };
        Ok(Some(Stretch { lines: row, content }))
    }

    fn is_below_title(&self, header: &Header, lines: &[u8]) -> bool {
        !self.has_rows
            && header.names().len() == 1
            && self.given_separator.is_none()
            && !self.is_known_by_its_names(header)
            && likeliest_separator(lines, ROWS_BELOW_TITLE).is_some()
    }

    /// The lines of the first row and its number of fields, if it is all there.
    fn first_row(
        &self,
        lines: &[u8],
        dialect: &Dialect,
        following: Following,
    ) -> Result<Option<(Cost, usize)>> {
        let (mut check, is_file_end) = (self.file.open_row.take(), following == Following::FileEnd);
        let fault = match check.advance(lines, dialect, is_file_end) {
            Shape::Row { length, fields, breaks } => {
                ensure!(
                    str::from_utf8(&lines[..length]).is_ok(),
                    "{} is not UTF-8; save the file as CSV UTF-8, or convert it, as in `iconv -f WINDOWS-1252 -t UTF-8`",
                    self.place()
                );
                return Ok(Some((cost_of(breaks + 1, length), fields)));
            }
            Shape::TextAfterQuote => "not closed at the end of its field",
            Shape::OpenQuote if is_file_end => "never closed",
            Shape::OpenQuote if lines.len() > LONGEST_OPEN_ROW => "not closed within 16 MiB",
            Shape::OpenQuote => {
                // A header is checked afresh, since more of it may show another separator.
                if self.file.is_past_header {
                    self.file.open_row.set(check);
                }
                return Ok(None);
            }
        };
        bail!(
            "{} opens a quote that is {fault}; close it, and write a quote inside a quoted field as \"\"",
            self.place()
        )
    }

    fn ragged(&self, header: &Header, fields: usize) -> Error {
        let separator = text::printable(&[header.dialect().separator]);
        let mut cure = if fields > header.names().len() {
            format!("put quotes around a field that holds `{separator}`")
        } else {
            format!("add a `{separator}` for each empty field, or delete the line")
        };
        if !self.has_rows {
            let origin = header.origin();
            cure += &format!("\n(if {origin} is a title, delete the lines above the header)");
        }
        let (fields, columns) = (text::count(fields as u64, "field"), header.names().len());
        anyhow!("{} has {fields}, but the header has {columns}; {cure}", self.place())
    }

    fn place(&self) -> String {
        format!("line {} of {}", self.file.lines_read + 1, self.file.name)
    }
}

/// The leading rows that are sound, hold data and take one line each.
fn plain_rows(lines: &[u8], header: &Header) -> Cost {
    let (dialect, mut rows, mut end) = (header.dialect(), 0, 0);
    while end < lines.len()
        && let Shape::Row { length, fields, breaks: 0 } =
            ShapeCheck::default().advance(&lines[end..], dialect, false)
        && header.fits(fields)
        && let row = &lines[end..end + length]
        && !is_blank(row, dialect.separator)
        && !header.is_repeated_by(row)
    {
        (rows, end) = (rows + 1, end + length);
    }
    // One look at the encoding of them all is much faster than one for each.
    let Err(fault) = str::from_utf8(&lines[..end]) else { return cost_of(rows, end) };
    let sound = Framing::LINES.start_of_record(lines, fault.valid_up_to());
    Records::counted(&lines[..sound], Framing::LINES).cost
}

#[inline]
fn is_blank(row: &[u8], separator: u8) -> bool {
    let row = Framing::LINES.text(row);
    let is_filler = |byte: &u8| *byte == separator || matches!(byte, b' ' | b'\t' | b'"');
    let is_empty = |field: &[u8]| matches!(field.trim_ascii(), b"" | b"\"\"");
    row.iter().all(is_filler) && row.split(|&byte| byte == separator).all(is_empty)
}
