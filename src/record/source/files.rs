//! The FILEs and stdin, checked at the start and then opened one at a time.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::{Access, FileType, Mode, OFlags, Stat};

use super::{Got, Supply, Unread};
use crate::os::{self, Interest, Medium, Ready, Waits};
use crate::text;
use crate::units::Time;

/// How often to try a file on which another process holds a lease, as Samba does. The first try asks
/// it to let go, and nothing tells when it has.
const LEASE_RETRY: Duration = Duration::from_millis(10);

struct InputFile {
    /// `None` is stdin.
    path: Option<PathBuf>,
    name: String,
    stat: Stat,
    medium: Medium,
    /// Where a redirected stdin stood at the start.
    offset: u64,
}

impl InputFile {
    fn check(path: &Path) -> Result<InputFile> {
        let (path, stat, offset) = if path == Path::new("-") {
            let offset = rustix::fs::tell(io::stdin()).unwrap_or(0);
            (None, rustix::fs::fstat(io::stdin()), offset)
        } else {
            // Opening a FIFO just to check it would cut off its writer.
            let stat =
                rustix::fs::access(path, Access::READ_OK).and_then(|()| rustix::fs::stat(path));
            (Some(path.to_owned()), stat, 0)
        };
        let name = path.as_deref().map_or("stdin".into(), text::path);
        let stat = stat.with_context(|| format!("cannot read {name}"))?;
        if FileType::from_raw_mode(stat.st_mode) == FileType::Directory {
            bail!("cannot read {name}: it is a directory; name the files in it instead");
        }
        Ok(InputFile { path, name, stat, medium: Medium::of(&stat), offset })
    }

    fn open(&self, again: bool) -> io::Result<File> {
        let Some(path) = &self.path else {
            let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
            if again {
                stdin.seek(SeekFrom::Start(self.offset))?;
            }
            return Ok(stdin);
        };
        // Non-blocking, so that the wait for a FIFO's writer or for a lease is a wait like any other.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }
}

pub struct Files {
    sources: Vec<InputFile>,
    current: usize,
    open: Option<File>,
    is_widened: bool,
    rewound: bool,
}

impl Files {
    pub fn check(paths: &[PathBuf]) -> Result<Files> {
        let stdin = [PathBuf::from("-")];
        let paths = if paths.is_empty() { &stdin } else { paths };
        let sources = paths.iter().map(|path| InputFile::check(path)).collect::<Result<_>>()?;
        Ok(Files { sources, current: 0, open: None, is_widened: false, rewound: false })
    }

    /// Each input by name, so that none is written to.
    pub fn identities(&self) -> Vec<(String, Stat)> {
        self.sources.iter().map(|source| (source.name.clone(), source.stat)).collect()
    }

    fn try_read(&mut self, into: &mut [u8], is_known_ready: bool) -> io::Result<Got> {
        let Some(source) = self.sources.get(self.current) else { return Ok(Got::End) };
        let mut file: &File = match &self.open {
            Some(file) => file,
            None => self.open.insert(source.open(self.rewound)?),
        };
        // A FIFO that has had no writer yet would read as ended, and stdin may block.
        if !is_known_ready
            && source.medium != Medium::File
            && !os::is_ready(file, Interest::Readable)
        {
            return Ok(Got::Nothing);
        }
        let length = file.read(into)?;
        if length == 0 {
            (self.current, self.open, self.is_widened) = (self.current + 1, None, false);
            return Ok(Got::FileEnd);
        }
        Ok(Got::Bytes(length))
    }
}

impl Supply for Files {
    fn read(&mut self, into: &mut [u8], is_known_ready: bool) -> Result<Got> {
        match self.try_read(into, is_known_ready && self.open.is_some()) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(Got::Nothing)
            }
            got => got.with_context(|| format!("cannot read {}", self.name())),
        }
    }

    fn waits<'a>(&'a self, now: Time, waits: &mut Waits<'a>) {
        match &self.open {
            Some(file) => waits.readable(file.as_fd()),
            None => waits.until(now + LEASE_RETRY),
        }
    }

    fn is_ready(&self, ready: &Ready) -> bool {
        self.open.as_ref().is_none_or(|file| ready.has(file.as_fd()))
    }

    fn waits_for_close<'a>(&'a self, waits: &mut Waits<'a>) {
        if let Some(file) = &self.open {
            waits.watch(file.as_fd(), Interest::WriterGone);
        }
    }

    fn has_closed(&self, ready: &Ready) -> bool {
        self.open.as_ref().is_some_and(|file| ready.has_hung_up(file.as_fd()))
    }

    fn put_back(&mut self, length: usize) -> bool {
        let start = self.offset().and_then(|offset| offset.checked_sub(length as u64));
        let (Some(mut file), Some(start)) = (self.open.as_ref(), start) else { return false };
        start >= self.sources[self.current].offset && file.seek(SeekFrom::Start(start)).is_ok()
    }

    fn name(&self) -> String {
        self.sources[self.current.min(self.sources.len() - 1)].name.clone()
    }

    fn medium(&self) -> Option<Medium> {
        self.open.as_ref().map(|_| self.sources[self.current].medium)
    }

    fn size(&self) -> Option<u64> {
        let size = |source: &InputFile| (source.stat.st_size as u64).saturating_sub(source.offset);
        let sizes = self.sources.iter().map(|it| (it.medium == Medium::File).then(|| size(it)));
        sizes.sum()
    }

    fn rewind(&mut self) {
        (self.current, self.rewound) = (0, true);
    }

    fn unread(&self) -> Unread {
        let (file, source) = match (&self.open, &self.sources[self.current..]) {
            (_, []) => return Unread::Nothing,
            (Some(file), [last]) => (file, last),
            _ => return Unread::Remains,
        };
        let has_more = match (self.offset(), file.metadata()) {
            (Some(offset), Ok(about)) => offset < about.len(),
            _ => os::unread(file.as_fd()) > 0,
        };
        match source.medium {
            _ if has_more => Unread::Remains,
            Medium::File => Unread::Nothing,
            Medium::Device => Unread::Unknown,
            // Ready with nothing in it is how a pipe shows that its writer has gone.
            _ if os::is_ready(file, Interest::Readable) => Unread::Nothing,
            _ => Unread::Unknown,
        }
    }

    fn offset(&self) -> Option<u64> {
        rustix::fs::tell(self.open.as_ref()?).ok().filter(|_| self.medium() == Some(Medium::File))
    }

    fn widen_pipe(&mut self) {
        if let (Some(pipe), Some(Medium::Pipe), false) =
            (&self.open, self.medium(), self.is_widened)
        {
            os::widen_pipe(pipe.as_fd());
            self.is_widened = true;
        }
    }
}
