//! Standard error, which messages, the progress bar and perhaps the data all share.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::{Arc, Mutex};

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};

use super::outbox::Outbox;
use super::port::{Descriptor, Port};
use crate::os::{Clock, Ready, Sleep, Waits};

/// With this many bytes unwritten, whoever writes much should hold off.
const BACKED_UP: usize = 256 * 1024;

/// What the progress display shows.
#[derive(Clone, Default, PartialEq)]
pub struct View {
    /// How full the bar is, from 0 to 1, and what stands beside it.
    pub bar: Option<(f64, String)>,
    pub details: String,
}

pub struct Screen {
    outbox: Outbox,
    is_quiet: bool,
    view: RefCell<Option<View>>,
    drawn: RefCell<Option<ProgressBar>>,
    canvas: Canvas,
    /// Data has left the cursor within a line, which must not be drawn over.
    mid_line: Cell<bool>,
}

impl Screen {
    pub fn new(is_quiet: bool) -> Screen {
        Screen::on(Box::new(Descriptor::new(io::stderr())), is_quiet)
    }

    pub fn on(port: Box<dyn Port>, is_quiet: bool) -> Screen {
        let (view, drawn, canvas, mid_line) = Default::default();
        Screen { outbox: Outbox::new(port), is_quiet, view, drawn, canvas, mid_line }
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
        if let Some(bar) = self.drawn.take() {
            bar.finish_and_clear();
            self.outbox.write(&self.canvas.take());
        }
    }

    /// Puts the bar back, once `last_byte` has been written to the terminal.
    pub fn resume(&self, last_byte: Option<u8>) {
        if let Some(byte) = last_byte {
            self.mid_line.set(byte != b'\n');
        }
        self.draw();
    }

    pub fn show(&self, view: Option<View>) {
        let old = self.view.replace(view.clone());
        if view.is_none() {
            self.make_way();
        } else if old != view {
            self.draw();
        }
    }

    fn draw(&self) {
        const STEPS: u64 = 10_000;
        if !self.is_free() {
            return;
        }
        let Some(view) = self.view.borrow().clone() else { return };
        let mut drawn = self.drawn.borrow_mut();
        let bar = drawn.get_or_insert_with(|| {
            let template = if view.bar.is_some() { "{wide_bar} {prefix}\n{msg}" } else { "{msg}" };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let target = ProgressDrawTarget::term_like(Box::new(self.canvas.clone()));
            ProgressBar::with_draw_target(Some(STEPS), target).with_style(style)
        });
        let (share, label) = view.bar.unwrap_or_default();
        // These setters do not draw, so the terminal sees one update.
        let position = (share * STEPS as f64) as u64;
        bar.clone().with_position(position).with_prefix(label).with_message(view.details).tick();
        // At the end of the row, an echoed ^C would wrap, and the bar could not be cleared.
        self.outbox.write(&[&self.canvas.take()[..], b"\r"].concat());
    }
}

/// Collects what indicatif draws. Its own writes would block on a terminal after Ctrl-S.
#[derive(Clone, Debug, Default)]
struct Canvas(Arc<Mutex<String>>);

impl Canvas {
    fn take(&self) -> Vec<u8> {
        self.0.lock().map(|mut text| std::mem::take(&mut *text).into_bytes()).unwrap_or_default()
    }

    fn move_cursor(&self, steps: usize, direction: char) -> io::Result<()> {
        if steps == 0 { Ok(()) } else { self.write_str(&format!("\x1b[{steps}{direction}")) }
    }
}

impl TermLike for Canvas {
    fn width(&self) -> u16 {
        Term::stderr().size().1
    }

    fn move_cursor_up(&self, rows: usize) -> io::Result<()> {
        self.move_cursor(rows, 'A')
    }

    fn move_cursor_down(&self, rows: usize) -> io::Result<()> {
        self.move_cursor(rows, 'B')
    }

    fn move_cursor_right(&self, columns: usize) -> io::Result<()> {
        self.move_cursor(columns, 'C')
    }

    fn move_cursor_left(&self, columns: usize) -> io::Result<()> {
        self.move_cursor(columns, 'D')
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_str(&format!("{line}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        if let Ok(mut drawn) = self.0.lock() {
            drawn.push_str(text);
        }
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}
