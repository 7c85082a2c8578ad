//! The JSON line that `--results` gives for each finished record.
//!
//! Lines are made a piece at a time, since a batch has many and one record may be 256 MiB long.

use std::io::{self, Write};

use serde_json::Value;
use serde_json::value::RawValue;

use super::curl;
use super::job::{End, Job, MATCHES_FAIL_IF, Outcome};
use super::options::Options;
use super::spool::Spool;
use crate::record::Format;

/// A result holds no more of a job's stdout than this.
pub const MOST_STDOUT: usize = 1 << 20;
/// A piece takes no more lines once it has this many bytes.
const PIECE: usize = 64 * 1024;
/// A record that is longer than this is spread over several pieces.
const LONG_RECORD: usize = 1 << 20;

/// How far the lines of one job have got.
#[derive(Default)]
pub struct ResultLines {
    lines_done: usize,
    long_record: Option<LongRecord>,
    status: Option<u16>,
}

struct LongRecord {
    bytes_done: usize,
    /// It is JSON already. Anything else becomes a string.
    is_json: bool,
}

impl ResultLines {
    pub fn is_done(&self, job: &Job) -> bool {
        self.lines_done == job.records.len()
    }

    pub fn next_piece(
        &mut self,
        job: &Job,
        outcome: &Outcome,
        stdout: &Spool,
        options: &Options,
    ) -> io::Result<Vec<u8>> {
        let mut piece = Vec::new();
        while piece.len() < PIECE && !self.is_done(job) {
            let record = &job.records[self.lines_done];
            if self.long_record.is_none() {
                write!(piece, r#"{{"number":{},"record":"#, record.number)?;
            }
            if !self.write_record(record.text(), options, &mut piece) {
                break;
            }
            let mut printed = None;
            if self.lines_done == 0 {
                printed = Some(String::from_utf8_lossy(&stdout.head(MOST_STDOUT)?).into_owned());
                self.status = outcome.reply.status.filter(|_| is_one_call(job, options));
            }
            let (error, was_run) = match &outcome.end {
                End::Unusable(reason) => (Some(&**reason), false),
                End::Overflowed(reason) => (Some(&**reason), true),
                End::ClosedStdout => (Some("the worker closed its stdout"), true),
                End::Unanswered(_) => (Some("the worker ended with no answer"), true),
                _ => (outcome.matches_fail_if.then_some(MATCHES_FAIL_IF), true),
            };
            write!(
                piece,
                r#","ok":{},"exit":{},"status":{},"error":{},"attempts":{},"seconds":{:.3},"stdout":{}"#,
                outcome.is_success(),
                Value::from(outcome.exit_code()),
                Value::from(self.status),
                Value::from(error),
                u64::from(job.tag.retries) + u64::from(was_run),
                outcome.length.as_secs_f64(),
                Value::from(printed),
            )?;
            if options.batch.is_some() {
                write!(piece, r#","batch":{}"#, job.tag.number)?;
            }
            piece.extend(b"}\n");
            self.lines_done += 1;
        }
        Ok(piece)
    }

    /// Writes a record as JSON, or the next part of a long one. True once it is all there.
    fn write_record(&mut self, text: &[u8], options: &Options, piece: &mut Vec<u8>) -> bool {
        if text.len() <= LONG_RECORD || options.format == Format::Csv {
            piece.extend(options.template.record_json(text).bytes());
            return true;
        }
        let LongRecord { bytes_done, is_json } = self.long_record.get_or_insert_with(|| {
            let is_json = options.format == Format::JsonLines
                && serde_json::from_slice::<&RawValue>(text).is_ok();
            LongRecord { bytes_done: 0, is_json }
        });
        let part = first_part(&text[*bytes_done..]);
        let (is_first, is_last) = (*bytes_done == 0, *bytes_done + part.len() == text.len());
        *bytes_done += part.len();
        if *is_json {
            piece.extend(part);
        } else {
            // Only the ends of the whole string keep their quotes.
            let quoted = Value::from(String::from_utf8_lossy(part)).to_string();
            piece.extend(
                &quoted.as_bytes()[usize::from(!is_first)..quoted.len() - usize::from(!is_last)],
            );
        }
        self.long_record.take_if(|_| is_last).is_some()
    }
}

/// About a piece's worth of `text`, not ending within a character.
fn first_part(text: &[u8]) -> &[u8] {
    let continuation = text.iter().skip(PIECE).take(3).take_while(|&&byte| byte & 0xc0 == 0x80);
    &text[..text.len().min(PIECE + continuation.count())]
}

/// Whether the reply speaks for every record. A command that gets an argument for each, or a script
/// that reads them from stdin, may make a call for each, and the reply is only that to the last.
fn is_one_call(job: &Job, options: &Options) -> bool {
    let records = job.numbered();
    let fill = |count: usize| options.template.fill(&records[..count]).ok();
    records.len() == 1
        || fill(1).zip(fill(2)).is_some_and(|(one, two)| {
            one.arguments.len() == two.arguments.len()
                && (one.stdin.is_none() || curl::is_run_by(&one))
        })
}
