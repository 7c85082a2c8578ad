//! Records on their way to stdout.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::backlog::Delivery;
use super::reader_model::{Cap, ReaderModel};
use super::restamping::Restamping;
use super::unwritten::Unwritten;
use crate::counters::{Counters, ReaderEnd};
use crate::limit::Allowance;
use crate::os::{BULK, Medium, Ready, Waits};
use crate::output::{Port, Screen, Writer};
use crate::record::{Header, Records, Restamper, Tag};
use crate::sink::{
    Abandoned, Ended, Event, LaneId, Note, Pace, Receipt, Sink, Status, Stop, Unfinished,
};
use crate::template::Mark;
use crate::units::{Cost, Hold, Time, Unit};

/// Small sends gather into writes of this size.
const GATHERED: usize = 128 * 1024;
/// The most that waits outside the pipe under `--backlog` or `--report`.
const LONGEST_OVERFLOW: usize = 64 << 20;

pub struct StreamOptions {
    /// `None` if the reader gets an ordinary pipe, whatever the limits.
    pub backlog: Option<Cap>,
    /// Whether what the reader takes must be known exactly, as for `--report`.
    pub measures_reader: bool,
    pub mark: Option<Mark>,
    /// What ends a mark.
    pub terminator: u8,
}

pub struct Stream {
    options: StreamOptions,
    writer: Writer,
    unwritten: Unwritten,
    reader: ReaderModel,
    takes_datagrams: bool,
    /// Set if messages go to the same terminal.
    screen: Option<Rc<Screen>>,
    last_byte: Option<u8>,
    now: Time,
    /// What a stop has taken back, so that the reader will never take it.
    recalled: Vec<Unfinished>,
    restamping: Option<Box<Restamping>>,
}

impl Stream {
    pub fn new(options: StreamOptions, port: Box<dyn Port>, screen: &Rc<Screen>) -> Stream {
        let is_pipe = port.medium() == Medium::Pipe;
        if matches!(options.backlog, Some(Cap::Amount(..))) && !is_pipe {
            crate::notice::post("stdout is not a pipe, so --backlog has no effect");
        }
        // Only a pipe shows what lies unread in it, but a socket or a terminal can hold a write up.
        let has_reader = is_pipe || port.medium() == Medium::Socket || port.is_terminal();
        let cap =
            options.backlog.filter(|_| has_reader).map(|cap| if is_pipe { cap } else { Cap::Off });
        Stream {
            screen: (port.is_terminal() && screen.is_terminal()).then(|| screen.clone()),
            takes_datagrams: port.takes_datagrams(),
            writer: Writer::new(port),
            unwritten: Unwritten::default(),
            reader: ReaderModel::new(cap, options.measures_reader),
            options,
            last_byte: None,
            now: Time::START,
            recalled: Vec::new(),
            restamping: None,
        }
    }

    pub fn restamping(self, restamper: Option<Restamper>) -> Stream {
        Stream { restamping: restamper.map(|it| Box::new(Restamping::new(it))), ..self }
    }

    /// Adds text that is no record of the input, and costs nothing.
    fn add_text(&mut self, text: &[u8]) {
        self.unwritten.push(text, None);
        self.last_byte = text.last().copied();
        let cost = Cost::only(Unit::Bytes, text.len() as u64);
        let (lane, sent) = (LaneId::default(), self.now);
        self.reader.note_sent(Delivery { lane, cost, sent, is_free: true });
    }

    fn mark(&mut self, count: u64, key: Option<&[u8]>) {
        let Some(mark) = &self.options.mark else { return };
        // The input's last record may have no end of its own.
        let is_mid_record = self.last_byte.is_some_and(|last| last != self.options.terminator);
        let end = [self.options.terminator];
        let start = if is_mid_record { &end[..] } else { &[] };
        self.add_text(&[start, &mark.render(count, key), &end].concat());
    }

    #[inline(always)]
    fn deliver(&mut self, records: Records, tag: Tag, receipt: Receipt) {
        let (lane, sent) = (receipt.lane, receipt.sent);
        self.reader.note_sent(Delivery { lane, cost: records.cost, sent, is_free: tag.is_free });
        if records.cost.bytes >= BULK as u64 && self.screen.is_none() && !self.takes_datagrams {
            self.send_bulk(records);
        } else {
            if self.unwritten.len() >= GATHERED {
                self.write();
            }
            self.unwritten.push_records(records);
        }
        self.last_byte = records.bytes().last().copied();
    }

    #[inline(never)]
    fn deliver_restamped(&mut self, records: Records, tag: Tag, receipt: Receipt) {
        let Some(mut restamping) = self.restamping.take() else { return };
        self.deliver(restamping.rewrite(records, self.unwritten.len()), tag, receipt);
        self.restamping = Some(restamping);
    }

    #[inline(never)]
    fn send_bulk(&mut self, records: Records) {
        self.write();
        match self.unwritten.len() {
            0 => self.unwritten.write_through(&self.writer, records),
            _ => self.unwritten.push_records(records),
        }
    }

    #[inline(never)]
    fn write(&mut self) {
        if self.unwritten.len() == 0 || !self.writer.is_open() {
            return;
        }
        self.screen.iter().for_each(|screen| screen.make_way());
        match self.takes_datagrams {
            true => self.unwritten.write_datagrams(&self.writer),
            false => self.unwritten.write(&self.writer),
        }
        if let Some(screen) = &self.screen {
            // Until all of it is written, the cursor may be anywhere in a line.
            screen.resume(if self.unwritten.len() == 0 { self.last_byte } else { Some(b' ') });
        }
    }
}

impl Sink for Stream {
    fn advance(
        &mut self,
        now: Time,
        ready: &Ready,
        pace: &Pace,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        self.now = now;
        self.writer.wake(ready);
        let recalled: u64 = self.recalled.iter().map(|it| it.records.as_records().cost.bytes).sum();
        // The look comes first, since a write that refills the pipe would hide that it was read.
        let unread = || self.unwritten.len() as u64 + recalled + self.writer.port().unread();
        self.reader.advance(now, pace, unread, events);
        self.flush(now)
    }

    fn header(&mut self, header: &Header) -> Result<()> {
        self.add_text(header.line());
        Ok(())
    }

    #[inline(always)]
    fn room(&self, tag: Tag) -> Allowance {
        let may_overflow = || {
            self.reader.may_outgrow_pipe()
                && self.writer.is_blocked()
                && self.unwritten.len() < LONGEST_OVERFLOW
        };
        match self.writer.is_open() || may_overflow() {
            false => Allowance::NONE,
            // The cap on the backlog is part of the rate, from which these are free.
            true if tag.is_free => Allowance::ALL,
            true => self.reader.room(),
        }
    }

    #[inline(always)]
    fn send(&mut self, records: Records, tag: Tag, receipt: Receipt) {
        match self.restamping {
            None => self.deliver(records, tag, receipt),
            Some(_) => self.deliver_restamped(records, tag, receipt),
        }
    }

    #[inline(always)]
    fn note(&mut self, note: Note) {
        match note {
            Note::Gap { count, key } => self.mark(count, key),
            Note::Held(now) => self.reader.last_held = Some(now),
            Note::Dropped(_) | Note::Suspending | Note::Resumed(_) => {}
        }
    }

    fn flush(&mut self, _now: Time) -> Result<()> {
        self.write();
        self.writer.take_error().map_or(Ok(()), Err).context("cannot write to stdout")
    }

    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        self.writer.waits(waits);
        if self.writer.is_open() || self.reader.is_for_bulk() {
            waits.until(self.reader.next_look(now));
        }
    }

    fn publish(&mut self, counters: &mut Counters) {
        counters.taken = self.reader.read;
        if matches!(counters.hold, Hold::Input | Hold::Nothing) && self.writer.is_blocked() {
            counters.hold = Hold::Reader;
        }
    }

    fn status(&self) -> Status {
        Status {
            holds_for: Hold::Reader,
            accepts_input: true,
            is_idle: self.unwritten.len() == 0 || self.writer.has_ended(),
            is_working: false,
            ended: self.writer.is_reader_gone().then_some(Ended::ReaderGone),
            written: self.writer.written(),
            unread_since: self.reader.backlog.unread_since(),
        }
    }

    fn stop(&mut self, _now: Time, _how: Stop) {
        self.recalled.extend(self.unwritten.recall());
    }

    fn await_reader(&mut self) -> ReaderEnd {
        let has_taken_all =
            self.unwritten.len() == 0 && self.reader.read.bytes >= self.writer.written();
        match (has_taken_all, self.writer.is_reader_gone()) {
            _ if !self.options.measures_reader => ReaderEnd::NotAwaited,
            _ if self.takes_datagrams => ReaderEnd::Datagrams,
            (true, true) => ReaderEnd::Left,
            (true, false) => self.writer.close(),
            (false, true) => ReaderEnd::Died,
            (false, false) => ReaderEnd::Working,
        }
    }

    fn abandon(&mut self) -> Abandoned {
        let unfinished = self.unwritten.abandon().into_iter().chain(self.recalled.drain(..));
        let unfinished: Vec<_> = unfinished.collect();
        let restored = self.restamping.as_ref().map(|it| it.restore(&unfinished));
        Abandoned { unfinished: restored.unwrap_or(unfinished), file: None }
    }
}
