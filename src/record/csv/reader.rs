//! Groups lines into CSV rows, and stops at the first that could be misread.
//!
//! The caller shows `Csv::next` the whole lines that it has, and consumes the `Piece` that comes
//! back before it asks again.

use anyhow::{Error, Result, anyhow, bail};

use super::header::Header;
use super::shape::{Separator, Shape, ShapeCheck, likeliest_separator};
use crate::record::records::{Framing, count};
use crate::{notice, text};

/// A quote that is open for longer than this was left open by mistake.
const LONGEST_OPEN_ROW: usize = 16 << 20;
/// How many lines are searched for the columns that a command names.
const MOST_TITLE_LINES: usize = 100;
/// How far below a line with one field to look for the real header.
const LONGEST_TITLE_LINES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Header,
    /// A title, or the header again, from another FILE or from files that were joined.
    Surplus,
    /// A row with nothing in it.
    Blank,
    /// Rows of one line each.
    Rows,
    /// One row that spans several lines.
    LongRow,
}

/// Leading lines that are all to be treated alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub kind: Kind,
    pub lines: u64,
    pub bytes: usize,
}

#[derive(Clone, Debug)]
pub struct Csv {
    given_separator: Option<u8>,
    /// What a `sep=` line in this file says.
    declared_separator: Option<u8>,
    /// `None` for a stream.
    named_columns: Option<Vec<String>>,
    /// The rows at hand lack those columns, and more rows are awaited.
    is_seeking: bool,
    may_seek: bool,
    header: Option<Header>,
    file: String,
    /// The number in `file` of the next line.
    line: u64,
    awaits_header: bool,
    has_rows: bool,
    open_row: ShapeCheck,
}

impl Csv {
    /// If rows become jobs, `named_columns` are those that their command needs.
    pub fn new(separator: Option<u8>, named_columns: Option<Vec<String>>) -> Csv {
        Csv {
            given_separator: separator,
            declared_separator: None,
            named_columns,
            is_seeking: false,
            may_seek: true,
            header: None,
            file: "the input".into(),
            line: 1,
            awaits_header: true,
            has_rows: false,
            open_row: ShapeCheck::default(),
        }
    }

    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    pub fn start_file(&mut self, name: String) {
        (self.file, self.line, self.awaits_header) = (name, 1, true);
        (self.open_row, self.declared_separator, self.may_seek) =
            (ShapeCheck::default(), None, true);
    }

    pub fn is_seeking_header(&self) -> bool {
        self.is_seeking
    }

    /// The input has paused, so a column that is missing must be reported now.
    pub fn stop_seeking_header(&mut self) {
        self.may_seek &= !self.is_seeking;
    }

    /// `None` asks for the same lines again with more after them, since a quoted field is open.
    pub fn next(&mut self, lines: &[u8], is_file_end: bool) -> Result<Option<Piece>> {
        if lines.is_empty() {
            return Ok(None);
        }
        let piece = match &self.header {
            Some(header) if !self.awaits_header => {
                let mut check = std::mem::take(&mut self.open_row);
                let piece = self.next_rows(header, &mut check, lines, is_file_end)?;
                if piece.is_none() {
                    self.open_row = check;
                }
                piece
            }
            _ => self.next_header(lines, is_file_end)?,
        };
        if let Some(piece) = piece {
            self.line += piece.lines;
            self.has_rows |= matches!(piece.kind, Kind::Rows | Kind::LongRow);
        }
        Ok(piece)
    }

    fn next_header(&mut self, lines: &[u8], is_file_end: bool) -> Result<Option<Piece>> {
        self.refuse_other_files(lines)?;
        let first_line =
            Piece { kind: Kind::Surplus, lines: 1, bytes: Framing::LINES.first_length(lines) };
        if let Some(separator) = declared_separator(&lines[..first_line.bytes]) {
            self.declared_separator = Some(separator);
            return Ok(Some(first_line));
        }
        let title = self.lines_above(lines, Header::has_all);
        let is_whole = is_file_end || count(b'\n', lines) >= MOST_TITLE_LINES as u64;
        self.is_seeking = title.is_none() && self.may_seek && !is_whole;
        if self.is_seeking {
            return Ok(None);
        }
        // Where a name is mistyped, the command's error should list the true header's columns.
        let title = title.or_else(|| self.lines_above(lines, Header::has_any));
        if let Some(title) = title.filter(|title| title.lines > 0) {
            if lines[..title.bytes].iter().any(u8::is_ascii_alphanumeric) {
                let (skipped, line) = (text::count(title.lines, "line"), self.line + title.lines);
                let file = &self.file;
                notice::post(format!(
                    "the header is line {line} of {file}; skipped {skipped} above it"
                ));
            }
            return Ok(Some(title));
        }
        let separator = self.separator_of(lines);
        let check = &mut ShapeCheck::default();
        let Some((row, _)) =
            self.first_row(check, lines, Separator::bare(separator), is_file_end)?
        else {
            return Ok(None);
        };
        if is_blank(&lines[..row.bytes], separator) {
            return Ok(Some(Piece { kind: Kind::Blank, ..row }));
        }
        let header = Header::new(&lines[..row.bytes], separator, self.place());
        // A spreadsheet pads a title with separators, to the width of the table.
        let is_known = self.is_known_by_its_names(&header);
        if !is_known && header.names().len() > 1 && header.names()[1..].iter().all(String::is_empty)
        {
            bail!(
                "{} names only its first column, so it looks like a title; delete the lines above the header, or name each column",
                self.place()
            );
        }
        self.awaits_header = false;
        let Some(first) = &self.header else {
            if !is_known {
                refuse_data(&header)?;
            }
            self.header = Some(header);
            return Ok(Some(Piece { kind: Kind::Header, ..row }));
        };
        if !first.has_same_columns(&header)
            || first.dialect().separator_with_padding() != header.dialect().separator_with_padding()
        {
            bail!(
                "{} is another header than {}: `{}` after `{}`; give each FILE the same one, or run them one at a time",
                self.place(),
                first.origin(),
                text::excerpt(header.text()),
                text::excerpt(first.text()),
            );
        }
        Ok(Some(Piece { kind: Kind::Surplus, ..row }))
    }

    fn separator_of(&self, lines: &[u8]) -> u8 {
        let has_bar = || lines[..Framing::LINES.first_length(lines)].contains(&b'|');
        let found = || likeliest_separator(lines).or_else(|| has_bar().then_some(b'|'));
        self.given_separator.or(self.declared_separator).or_else(found).unwrap_or(b',')
    }

    fn is_known_by_its_names(&self, header: &Header) -> bool {
        self.named_columns.as_ref().is_some_and(|names| !names.is_empty() && header.has_all(names))
    }

    /// The lines above the first row that `has` the named columns. `None` if no row at hand has.
    fn lines_above(&self, lines: &[u8], has: fn(&Header, &[String]) -> bool) -> Option<Piece> {
        let mut above = Piece { kind: Kind::Surplus, lines: 0, bytes: 0 };
        let Some(names) = self.named_columns.as_ref().filter(|names| !names.is_empty()) else {
            return Some(above);
        };
        for line in lines.split_inclusive(|&byte| byte == b'\n').take(MOST_TITLE_LINES) {
            let (rest, separator) =
                (&lines[above.bytes..], self.separator_of(&lines[above.bytes..]));
            let shape = ShapeCheck::default().advance(rest, Separator::bare(separator), true);
            if let Shape::Row { length, .. } = shape
                && has(&Header::new(&rest[..length], separator, String::new()), names)
            {
                return Some(above);
            }
            (above.lines, above.bytes) = (above.lines + 1, above.bytes + line.len());
        }
        None
    }

    fn next_rows(
        &self,
        header: &Header,
        check: &mut ShapeCheck,
        lines: &[u8],
        is_file_end: bool,
    ) -> Result<Option<Piece>> {
        let (separator, columns) =
            (header.dialect().separator_with_padding(), header.names().len());
        let Some((row, fields)) = self.first_row(check, lines, separator, is_file_end)? else {
            return Ok(None);
        };
        match kind_without_data(&lines[..row.bytes], header) {
            Some(Kind::Surplus) if self.named_columns.is_none() => return Ok(Some(row)),
            Some(kind) => {
                if kind == Kind::Surplus {
                    notice::once(|| {
                        format!(
                            "{} repeats the header, and is skipped, as is any like it",
                            self.place()
                        )
                    });
                }
                return Ok(Some(Piece { kind, ..row }));
            }
            None => {}
        }
        let may_be_title = !self.has_rows && !self.is_known_by_its_names(header);
        if may_be_title && columns == 1 && self.given_separator.is_none() {
            refuse_title(header, lines)?;
        }
        if may_be_title && separator.is_padded && is_bare_names(&lines[..row.bytes], separator.byte)
        {
            bail!(
                "{} has spaces after its separators and the line below has none, so it looks like a title; delete the lines above the header\n\
                 (if it is the header, take those spaces out)",
                header.origin()
            );
        }
        if !header.fits(fields) {
            return Err(self.ragged(header, fields));
        }
        if row.kind == Kind::LongRow {
            return Ok(Some(row));
        }
        let (more_lines, more_bytes) = plain_rows(&lines[row.bytes..], header);
        Ok(Some(Piece { kind: Kind::Rows, lines: 1 + more_lines, bytes: row.bytes + more_bytes }))
    }

    /// The first row and its number of fields, if it is all there.
    fn first_row(
        &self,
        check: &mut ShapeCheck,
        lines: &[u8],
        separator: Separator,
        is_file_end: bool,
    ) -> Result<Option<(Piece, usize)>> {
        const CURE: &str = "close it, and write a quote inside a quoted field as \"\"";
        match check.advance(lines, separator, is_file_end) {
            Shape::Row { length, .. } if str::from_utf8(&lines[..length]).is_err() => bail!(
                "{} is not UTF-8; save the file as CSV UTF-8, or convert it, as in `iconv -f WINDOWS-1252 -t UTF-8`",
                self.place()
            ),
            Shape::Row { length, fields, breaks } => {
                let kind = if breaks == 0 { Kind::Rows } else { Kind::LongRow };
                Ok(Some((Piece { kind, lines: breaks + 1, bytes: length }, fields)))
            }
            Shape::OpenQuote if is_file_end => {
                bail!("{} opens a quote that is never closed; {CURE}", self.place())
            }
            Shape::OpenQuote if lines.len() > LONGEST_OPEN_ROW => {
                bail!("{} opens a quote that is not closed within 16 MiB; {CURE}", self.place())
            }
            Shape::OpenQuote => Ok(None),
            Shape::TextAfterQuote => bail!(
                "{} opens a quote that is not closed at the end of its field; {CURE}",
                self.place()
            ),
        }
    }

    /// Names the files that are often taken for CSV, since their first row would make no sense.
    fn refuse_other_files(&self, lines: &[u8]) -> Result<()> {
        let first = Framing::LINES.text(lines.split(|&byte| byte == b'\n').next().unwrap_or(lines));
        match first {
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                bail!("{} is a workbook; save its sheet as CSV UTF-8", self.file)
            }
            [0, ..] | [_, 0, ..] => bail!(
                "{} has NUL bytes, as UTF-16 with no byte-order mark does; save it as CSV UTF-8",
                self.place()
            ),
            _ => Ok(()),
        }
    }

    fn ragged(&self, header: &Header, fields: usize) -> Error {
        let separator = text::printable(&[header.dialect().separator()]);
        let cure = if fields > header.names().len() {
            format!("put quotes around a field that holds `{separator}`")
        } else {
            format!("add a `{separator}` for each empty field, or delete the line")
        };
        let title_hint = if self.has_rows {
            String::new()
        } else {
            format!("\n(if {} is a title, delete the lines above the header)", header.origin())
        };
        anyhow!(
            "{} has {}, but the header has {}; {cure}{title_hint}",
            self.place(),
            text::count(fields as u64, "field"),
            header.names().len(),
        )
    }

    fn place(&self) -> String {
        format!("line {} of {}", self.line, self.file)
    }
}

/// The lines and bytes of the leading rows that are sound, hold data and take one line each.
fn plain_rows(lines: &[u8], header: &Header) -> (u64, usize) {
    let separator = header.dialect().separator_with_padding();
    let (mut rows, mut end) = (0, 0);
    while end < lines.len()
        && let Shape::Row { length, fields, breaks: 0 } =
            ShapeCheck::default().advance(&lines[end..], separator, false)
        && header.fits(fields)
        && kind_without_data(&lines[end..end + length], header).is_none()
    {
        (rows, end) = (rows + 1, end + length);
    }
    // One look at the encoding of them all is much faster than one for each.
    let Err(fault) = str::from_utf8(&lines[..end]) else { return (rows, end) };
    let ends = memchr::memchr_iter(b'\n', &lines[..fault.valid_up_to()]);
    ends.fold((0, 0), |(rows, _), at| (rows + 1, at + 1))
}

#[inline]
fn kind_without_data(row: &[u8], header: &Header) -> Option<Kind> {
    if is_blank(row, header.dialect().separator()) {
        return Some(Kind::Blank);
    }
    // In a list of words headed "word", that word may well come again as data.
    let is_header = header.names().len() > 1 && Framing::LINES.text(row) == header.text();
    is_header.then_some(Kind::Surplus)
}

#[inline]
fn is_blank(row: &[u8], separator: u8) -> bool {
    let row = Framing::LINES.text(row);
    let is_filler = |byte: &u8| *byte == separator || matches!(byte, b' ' | b'\t' | b'"');
    let is_empty = |field: &[u8]| matches!(field.trim_ascii(), b"" | b"\"\"");
    row.iter().all(is_filler) && row.split(|&byte| byte == separator).all(is_empty)
}

/// The separator in a line such as `sep=;`, which is how Excel is told of it.
fn declared_separator(line: &[u8]) -> Option<u8> {
    match Framing::LINES.text(line) {
        [b's', b'e', b'p', b'=', byte] | [b'"', b's', b'e', b'p', b'=', byte, b'"'] => Some(*byte),
        _ => None,
    }
}

/// Whether a row is nothing but single words, as a header often is.
fn is_bare_names(row: &[u8], separator: u8) -> bool {
    let is_name = |field: &[u8]| {
        !field.is_empty() && field.iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'_')
    };
    Framing::LINES.text(row).split(|&byte| byte == separator).all(is_name)
}

/// Taken for a header, the first row of data would be lost.
fn refuse_data(header: &Header) -> Result<()> {
    let is_number =
        |name: &String| !name.contains(char::is_alphabetic) && name.parse::<f64>().is_ok();
    let is_address = |name: &String| {
        let is_email =
            name.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
        !name.contains(' ') && (is_email || name.contains("://"))
    };
    if header.names().iter().all(is_number) || header.names().iter().any(is_address) {
        bail!(
            "{} looks like data, not a header: `{}`; add a line above it that names the columns",
            header.origin(),
            text::excerpt(header.text()),
        );
    }
    Ok(())
}

/// A header with one column is a title if the lines just below it have more.
fn refuse_title(header: &Header, lines: &[u8]) -> Result<()> {
    let mut rest = lines;
    for _ in 0..LONGEST_TITLE_LINES {
        if likeliest_separator(rest).is_some() {
            bail!(
                "{} has one field and lines below it have more, so it looks like a title; delete the lines above the header\n\
                 (if the file has one column, put quotes around its values)",
                header.origin()
            );
        }
        let Shape::Row { length, .. } =
            ShapeCheck::default().advance(rest, Separator::bare(b','), true)
        else {
            break;
        };
        rest = &rest[length..];
    }
    Ok(())
}
