//! Standard error, which messages, the progress bar and perhaps the data all share.

use std::cell::{Cell, RefCell};
use std::io;

use console::Term;

use super::outbox::Outbox;
use super::port::{Descriptor, Port};
use crate::os::{Clock, Ready, Sleep, Waits};

/// With this many bytes unwritten, whoever writes much should hold off.
const BACKED_UP: usize = 256 * 1024;

pub struct Screen {
    outbox: Outbox,
    is_quiet: bool,
    /// The rows of the progress display, each narrower than the terminal.
    progress: RefCell<Vec<String>>,
    /// How many rows of it the terminal shows now. The cursor is on the last.
    drawn_rows: Cell<usize>,
    /// Data has left the cursor within a line, which must not be drawn over.
    mid_line: Cell<bool>,
}

impl Screen {
    pub fn new(is_quiet: bool) -> Screen {
        Screen::on(Box::new(Descriptor::new(io::stderr())), is_quiet)
    }

    pub fn on(port: Box<dyn Port>, is_quiet: bool) -> Screen {
        let (progress, drawn_rows, mid_line) = Default::default();
        Screen { outbox: Outbox::new(port), is_quiet, progress, drawn_rows, mid_line }
    }

    pub fn is_terminal(&self) -> bool {
        self.outbox.writer.port().is_terminal()
    }

    pub fn width(&self) -> Option<usize> {
        Term::stderr().size_checked().filter(|_| self.is_terminal()).map(|size| size.1.into())
    }

    /// Whether a message now would neither cut into a line nor wait for a reader.
    pub fn is_free(&self) -> bool {
        !self.mid_line.get() && self.unwritten() == 0
    }

    /// What waits for stderr's reader. What cannot be written at all is forgotten.
    pub fn unwritten(&self) -> usize {
        if self.outbox.writer.has_ended() { 0 } else { self.outbox.unwritten() }
    }

    pub fn is_backed_up(&self) -> bool {
        self.unwritten() >= BACKED_UP
    }

    /// Writes what stderr has found room for during a sleep.
    pub fn advance(&self, ready: &Ready) {
        self.outbox.advance(ready);
    }

    pub fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        if self.unwritten() > 0 {
            self.outbox.writer.waits(waits);
        }
    }

    /// Blocks until everything is written. This is for commands that have no loop to do it.
    pub fn drain(&self) {
        let clock = Clock::start(Sleep::Thread);
        while self.unwritten() > 0 {
            let mut waits = Waits::new();
            self.waits(&mut waits);
            let Ok(ready) = clock.wait(waits) else { return };
            self.advance(&ready);
        }
    }

    pub fn notice(&self, message: &str) {
        if !self.is_quiet {
            self.say(message);
        }
    }

    pub fn say(&self, message: &str) {
        self.print(&format!("dripfeed: {message}\n"));
    }

    /// Starts on a line of its own.
    pub fn print(&self, text: &str) {
        let fresh_line = if self.mid_line.get() { "\n" } else { "" };
        self.write(format!("{fresh_line}{text}").as_bytes());
    }

    pub fn write(&self, bytes: &[u8]) {
        self.make_way();
        self.outbox.write(bytes);
        self.resume(if self.is_terminal() { bytes.last().copied() } else { None });
    }

    /// Takes the bar down, before something else is written to the terminal.
    pub fn make_way(&self) {
        self.outbox.write(self.erase().as_bytes());
    }

    /// Puts the bar back, once `last_byte` has been written to the terminal.
    pub fn resume(&self, last_byte: Option<u8>) {
        if let Some(byte) = last_byte {
            self.mid_line.set(byte != b'\n');
        }
        self.draw();
    }

    /// Replaces the progress display. With no `rows` it is taken down.
    pub fn show(&self, rows: Vec<String>) {
        if rows.is_empty() {
            self.make_way();
        }
        self.progress.replace(rows);
        self.draw();
    }

    fn draw(&self) {
        let rows = self.progress.borrow();
        if self.is_free() && !rows.is_empty() {
            // At the end of the row, an echoed ^C would wrap, and the bar could not be cleared.
            self.outbox.write(format!("{}{}\r", self.erase(), rows.join("\n")).as_bytes());
            self.drawn_rows.set(rows.len());
        }
    }

    /// The control codes that clear each row that is drawn, from the last up.
    fn erase(&self) -> String {
        vec!["\r\x1b[2K"; self.drawn_rows.take()].join("\x1b[A")
    }
}
