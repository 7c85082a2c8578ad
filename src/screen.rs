//! Standard error, which messages, the progress bar and perhaps the data all share.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal, Write};

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rustix::event::PollFlags;

use crate::os;

/// What the progress display shows.
#[derive(Clone, Default, PartialEq)]
pub struct View {
    /// How full the bar is, from 0 to 1, and what stands beside it.
    pub bar: Option<(f64, String)>,
    pub details: String,
}

#[derive(Default)]
pub struct Screen {
    pub is_terminal: bool,
    is_quiet: bool,
    view: RefCell<Option<View>>,
    drawn: RefCell<Option<ProgressBar>>,
    /// Data has left the cursor within a line, which must not be drawn over.
    mid_line: Cell<bool>,
    must_not_block: Cell<bool>,
}

impl Screen {
    pub fn new(is_quiet: bool) -> Screen {
        Screen { is_terminal: io::stderr().is_terminal(), is_quiet, ..Screen::default() }
    }

    pub fn width(&self) -> Option<usize> {
        Term::stderr().size_checked().map(|(_, columns)| columns.into())
    }

    /// Whether a message now would neither cut into a line nor wait for a reader.
    pub fn is_free(&self) -> bool {
        !self.mid_line.get() && os::is_ready(io::stderr(), PollFlags::OUT)
    }

    /// From now on, what a stalled reader will not take is left unsaid.
    pub fn hurry(&self) {
        self.must_not_block.set(true);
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

    /// There is nowhere to report a failure to write here.
    pub fn write(&self, mut bytes: &[u8]) {
        let last = bytes.last().copied();
        self.make_way();
        while !bytes.is_empty() {
            if self.must_not_block.get() && !os::is_ready(io::stderr(), PollFlags::OUT) {
                break;
            }
            match io::stderr().write(&bytes[..bytes.len().min(libc::PIPE_BUF)]) {
                Ok(length) => bytes = &bytes[length..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }
                Err(_) => break,
            }
        }
        self.resume(last.filter(|_| self.is_terminal));
    }

    /// Takes the bar down, before something else is written to the terminal.
    pub fn make_way(&self) {
        if let Some(bar) = self.drawn.take() {
            bar.finish_and_clear();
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
        let Some(view) = self.view.borrow().clone().filter(|_| !self.mid_line.get()) else {
            return;
        };
        let mut drawn = self.drawn.borrow_mut();
        let bar = drawn.get_or_insert_with(|| {
            let template = if view.bar.is_some() { "{wide_bar} {prefix}\n{msg}" } else { "{msg}" };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            // The usual target hides itself when TERM is unset.
            let target = ProgressDrawTarget::term_like(Box::new(Term::buffered_stderr()));
            ProgressBar::with_draw_target(Some(STEPS), target).with_style(style)
        });
        let (share, label) = view.bar.unwrap_or_default();
        // These setters do not draw, so the terminal sees one update.
        let position = (share * STEPS as f64) as u64;
        bar.clone().with_position(position).with_prefix(label).with_message(view.details).tick();
        // At the end of the row, an echoed ^C would wrap, and the bar could not be cleared.
        let _ = io::stderr().write_all(b"\r");
    }
}
