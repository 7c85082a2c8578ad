//! What the loop meets outside itself, on a fake clock: a producer, stdout's pipe and its reader,
//! files, and signals.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};

use crate::app::Host;
use crate::counters::ReaderEnd;
use crate::os::{Event, Medium, Ready, Waits};
use crate::output::Port;
use crate::record::{Got, READ_SIZE, Supply, Unread, cost_of};
use crate::units::{Cost, Time};

pub type SharedWorld = Rc<RefCell<World>>;

/// A write to stdout. `bytes` is empty if the input is `Endless::Zeros`.
pub struct Write {
    pub at: Time,
    pub length: u64,
    pub bytes: Vec<u8>,
}

/// The reader takes what is in the pipe, and is then away for as long as `absence` says.
pub struct Reader {
    pub absence: Box<dyn FnMut(Time, Cost) -> Duration>,
    pub returns: Time,
    /// The most bytes that it takes at once.
    pub most: u64,
    pub leaves: Time,
    /// When it will have worked off a buffer of its own. At the end of its input it stays until then.
    pub finishes: Box<dyn Fn() -> Time>,
}

pub enum Endless {
    Bytes(Vec<u8>),
    /// Zeros, which are neither stored by a read nor kept by a write, so that terabytes are cheap.
    Zeros,
}

pub struct World {
    pub now: Time,
    /// A sleep with no end returns just after this.
    pub horizon: Time,
    pub wall: Box<dyn Fn(Time) -> SystemTime>,
    /// How late the wake-up that was planned for a moment is.
    pub lateness: Box<dyn FnMut(Time) -> Duration>,
    pub wake_ups: u64,
    pub signals: VecDeque<(Time, Event)>,

    pub arrivals: VecDeque<(Time, Vec<u8>)>,
    /// Arrives again and again, after the rest.
    pub endless: Option<Endless>,
    /// When the producer closes its end, if that is after its last arrival.
    pub input_ends: Time,
    pub input_fails: bool,
    /// All that has been read of `arrivals`.
    pub consumed: Vec<u8>,

    pub writes: Vec<Write>,
    pub pipe_size: u64,
    /// The first write that has not been read whole, and how much of it has.
    pub pipe_front: (usize, u64),
    pub in_pipe: u64,
    pub reader: Reader,
    pub reads: Vec<(Time, Cost)>,
}

impl World {
    pub fn new() -> SharedWorld {
        let absence = Box::new(|_, _| Duration::ZERO);
        Rc::new(RefCell::new(World {
            now: Time::START,
            horizon: Time::NEVER,
            wall: Box::new(|now| SystemTime::UNIX_EPOCH + (now - Time::START)),
            lateness: Box::new(|_| Duration::ZERO),
            wake_ups: 0,
            signals: VecDeque::new(),
            arrivals: VecDeque::new(),
            endless: None,
            input_ends: Time::START,
            input_fails: false,
            consumed: Vec::new(),
            writes: Vec::new(),
            pipe_size: u64::MAX,
            pipe_front: (0, 0),
            in_pipe: 0,
            reader: Reader {
                absence,
                returns: Time::START,
                most: u64::MAX,
                leaves: Time::NEVER,
                finishes: Box::new(|| Time::START),
            },
            reads: Vec::new(),
        }))
    }

    pub fn endless_bytes() -> Endless {
        Endless::Zeros
    }

    fn next_input(&self) -> Time {
        let after = if self.endless.is_some() { Time::START } else { self.input_ends };
        self.arrivals.front().map_or(after, |&(at, _)| at)
    }

    fn closes_at(&self) -> Time {
        let last = self.arrivals.back().map_or(Time::START, |&(at, _)| at);
        if self.endless.is_some() { Time::NEVER } else { last.max(self.input_ends) }
    }

    fn next_read(&self) -> Time {
        let at = self.reader.returns.max(self.now);
        if self.in_pipe > 0 && at < self.reader.leaves { at } else { Time::NEVER }
    }

    /// Lets the reader do all that it would by `end`, and moves the clock there.
    pub fn pass_until(&mut self, end: Time) {
        while self.next_read() <= end && self.next_read() < Time::NEVER {
            self.now = self.next_read();
            let mut taken = Cost::ZERO;
            while taken.bytes < self.reader.most && self.in_pipe > 0 {
                let (index, start) = self.pipe_front;
                let write = &self.writes[index];
                let length = (write.length - start).min(self.reader.most - taken.bytes);
                let bytes = write.bytes.get(start as usize..(start + length) as usize);
                taken += cost_of(lines_in(bytes.unwrap_or_default()), length as usize);
                let is_whole = start + length == write.length;
                self.pipe_front = if is_whole { (index + 1, 0) } else { (index, start + length) };
                self.in_pipe -= length;
            }
            self.reads.push((self.now, taken));
            self.reader.returns = self.now + (self.reader.absence)(self.now, taken);
        }
        if end < Time::NEVER {
            self.now = end;
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.now >= self.reader.leaves {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let length = (bytes.len() as u64).min(self.pipe_size - self.in_pipe);
        if length == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        let is_kept = !matches!(self.endless, Some(Endless::Zeros));
        let bytes = if is_kept { bytes[..length as usize].to_vec() } else { Vec::new() };
        self.writes.push(Write { at: self.now, length, bytes });
        self.in_pipe += length;
        Ok(length as usize)
    }
}

pub fn lines_in(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

pub struct FakeHost(pub SharedWorld);

impl Host for FakeHost {
    fn now(&self) -> Time {
        self.0.borrow().now
    }

    fn wall(&self) -> SystemTime {
        (self.0.borrow().wall)(self.now())
    }

    fn sleep<'a>(&'a self, waits: Waits<'a>) -> Result<Ready> {
        let world = &mut *self.0.borrow_mut();
        let signal = world.signals.front().map_or(Time::NEVER, |&(at, _)| at);
        let mut wake = waits.deadline().min(signal).max(world.now);
        if wake == Time::NEVER {
            assert!(world.horizon < Time::NEVER, "it hangs at {:?}", world.now);
            wake = world.horizon + Duration::from_nanos(1);
        } else if wake > world.now {
            wake = wake + (world.lateness)(wake);
            world.wake_ups += 1;
        }
        world.pass_until(wake);
        Ok(Ready::default())
    }

    fn signals(&mut self, _: Option<&Ready>) -> Vec<Event> {
        let world = &mut *self.0.borrow_mut();
        let mut due = || world.signals.pop_front_if(|(at, _)| *at <= world.now);
        std::iter::from_fn(|| Some(due()?.1)).collect()
    }

    fn suspend(&self) {}
}

pub struct Producer {
    pub world: SharedWorld,
    pub has_closed: bool,
}

impl Supply for Producer {
    fn read(&mut self, into: &mut [u8], _: bool) -> Result<Got> {
        let world = &mut *self.world.borrow_mut();
        if world.next_input() > world.now {
            return Ok(Got::Nothing);
        }
        if let (Some(Endless::Bytes(bytes)), true) = (&world.endless, world.arrivals.is_empty()) {
            world.arrivals.push_back((world.now, bytes.clone()));
            world.consumed.clear();
        }
        if let Some((at, mut bytes)) = world.arrivals.pop_front() {
            let length = bytes.len().min(into.len());
            into[..length].copy_from_slice(&bytes[..length]);
            world.consumed.extend(bytes.drain(..length));
            if !bytes.is_empty() {
                world.arrivals.push_front((at, bytes));
            }
            return Ok(Got::Bytes(length));
        }
        match &world.endless {
            Some(Endless::Zeros) => Ok(Got::Bytes(into.len())),
            _ if world.input_fails => Err(anyhow!("cannot read stdin")),
            _ if std::mem::replace(&mut self.has_closed, true) => Ok(Got::End),
            _ => Ok(Got::FileEnd),
        }
    }

    fn read_size(&self) -> usize {
        let is_zeros = matches!(self.world.borrow().endless, Some(Endless::Zeros));
        if is_zeros { 256 << 20 } else { READ_SIZE }
    }

    fn waits<'a>(&'a self, _: Time, waits: &mut Waits<'a>) {
        waits.until(self.world.borrow().next_input());
    }

    fn waits_for_close<'a>(&'a self, waits: &mut Waits<'a>) {
        waits.until(self.world.borrow().closes_at());
    }

    fn has_closed(&self, _: &Ready) -> bool {
        self.world.borrow().closes_at() <= self.world.borrow().now
    }

    fn is_ready(&self, _: &Ready) -> bool {
        let world = self.world.borrow();
        world.next_input() <= world.now
    }

    fn name(&self) -> String {
        "stdin".into()
    }

    fn medium(&self) -> Option<Medium> {
        Some(Medium::Pipe)
    }

    fn size(&self) -> Option<u64> {
        None
    }

    fn rewind(&mut self) {
        unreachable!("a pipe is recorded, not read again");
    }

    fn unread(&self) -> Unread {
        let world = self.world.borrow();
        match world.arrivals.is_empty() && world.endless.is_none() {
            _ if world.next_input() > world.now => Unread::Unknown,
            true => Unread::Nothing,
            false => Unread::Remains,
        }
    }
}

pub struct StdoutPipe(pub SharedWorld);

impl Port for StdoutPipe {
    fn medium(&self) -> Medium {
        Medium::Pipe
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn unread(&self) -> u64 {
        self.0.borrow().in_pipe
    }

    fn waits<'a>(&'a self, is_blocked: bool, waits: &mut Waits<'a>) {
        let world = self.0.borrow();
        waits.until(world.reader.leaves);
        if is_blocked {
            waits.until(world.next_read());
        }
    }

    fn hang_up(&self, _: &Ready) -> Option<io::Error> {
        let world = self.0.borrow();
        (world.now >= world.reader.leaves).then(|| ErrorKind::BrokenPipe.into())
    }

    fn retract(&self, _: u64) {}

    fn reader_end(&self) -> ReaderEnd {
        let World { now, reader, .. } = &*self.0.borrow();
        let leaves = reader.leaves.min(reader.returns.max((reader.finishes)()));
        if *now < leaves { ReaderEnd::Working } else { ReaderEnd::Left }
    }
}

/// What goes wrong with a file once it holds so many bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    FullAt(usize),
    /// It takes no more until that time.
    StallsAt(usize, Time),
}

/// stderr, or a side file.
#[derive(Clone)]
pub struct FakeFile {
    pub world: SharedWorld,
    pub contents: Rc<RefCell<Vec<u8>>>,
    pub fault: Fault,
}

impl FakeFile {
    pub fn new(world: &SharedWorld) -> FakeFile {
        FakeFile { world: world.clone(), contents: Rc::default(), fault: Fault::None }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.contents.borrow()).into_owned()
    }
}

impl Port for FakeFile {
    fn medium(&self) -> Medium {
        if let Fault::StallsAt(..) = self.fault { Medium::Pipe } else { Medium::File }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut contents = self.contents.borrow_mut();
        let length = match self.fault {
            Fault::FullAt(size) if contents.len() >= size => {
                return Err(ErrorKind::StorageFull.into());
            }
            Fault::FullAt(size) => bytes.len().min(size - contents.len()),
            Fault::StallsAt(size, until)
                if contents.len() >= size && self.world.borrow().now < until =>
            {
                return Err(ErrorKind::WouldBlock.into());
            }
            _ => bytes.len(),
        };
        contents.extend(&bytes[..length]);
        Ok(length)
    }

    fn unread(&self) -> u64 {
        0
    }

    fn waits<'a>(&'a self, is_blocked: bool, waits: &mut Waits<'a>) {
        if let (true, Fault::StallsAt(_, until)) = (is_blocked, self.fault) {
            waits.until(until);
        }
    }

    fn hang_up(&self, _: &Ready) -> Option<io::Error> {
        None
    }

    fn retract(&self, bytes: u64) {
        let mut contents = self.contents.borrow_mut();
        let length = contents.len() - bytes as usize;
        contents.truncate(length);
    }
}
