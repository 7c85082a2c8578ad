//! The FILEs and stdin, checked at the start and then opened one at a time.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use rustix::event::PollFlags;
use rustix::fs::{Access, FileType, Mode, OFlags, Stat};

use crate::os::{self, Medium};
use crate::text;

pub enum Got {
    Bytes(usize),
    /// Nothing has arrived yet.
    Nothing,
    FileEnd,
    End,
}

struct Source {
    /// `None` is stdin.
    path: Option<PathBuf>,
    stat: Stat,
    /// Where a redirected stdin stood at the start.
    offset: u64,
}

impl Source {
    fn check(path: &Path) -> Result<Source> {
        let (path, stat, offset) = if path == Path::new("-") {
            let offset = rustix::fs::tell(io::stdin()).unwrap_or(0);
            (None, rustix::fs::fstat(io::stdin()), offset)
        } else {
            // Opening a FIFO just to check it would cut off its writer.
            let stat =
                rustix::fs::access(path, Access::READ_OK).and_then(|()| rustix::fs::stat(path));
            (Some(path.to_owned()), stat, 0)
        };
        let name = name_of(path.as_deref());
        let stat = stat.with_context(|| format!("cannot read {name}"))?;
        if FileType::from_raw_mode(stat.st_mode) == FileType::Directory {
            bail!("cannot read {name}: it is a directory; name the files in it instead");
        }
        Ok(Source { path, stat, offset })
    }

    fn name(&self) -> String {
        name_of(self.path.as_deref())
    }

    fn medium(&self) -> Medium {
        Medium::of(&self.stat)
    }

    fn open(&self, again: bool) -> io::Result<File> {
        let Some(path) = &self.path else {
            let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
            if again {
                stdin.seek(SeekFrom::Start(self.offset))?;
            }
            return Ok(stdin);
        };
        // Non-blocking, so that the wait for a FIFO's writer is a wait like any other.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }
}

fn name_of(path: Option<&Path>) -> String {
    path.map_or("stdin".into(), text::path)
}

pub struct Files {
    sources: Vec<Source>,
    current: usize,
    open: Option<Rc<File>>,
    rewound: bool,
}

impl Files {
    pub fn check(paths: &[PathBuf]) -> Result<Files> {
        let stdin = [PathBuf::from("-")];
        let paths = if paths.is_empty() { &stdin } else { paths };
        let sources = paths.iter().map(|path| Source::check(path)).collect::<Result<_>>()?;
        Ok(Files { sources, current: 0, open: None, rewound: false })
    }

    /// Known when all are regular files.
    pub fn size(&self) -> Option<u64> {
        let size = |source: &Source| (source.stat.st_size as u64).saturating_sub(source.offset);
        self.sources
            .iter()
            .map(|source| (source.medium() == Medium::File).then(|| size(source)))
            .sum()
    }

    /// The name of the input that is the same regular file as `output`.
    pub fn same_as(&self, output: &Stat) -> Option<String> {
        self.sources.iter().find(|source| os::is_same_file(&source.stat, output)).map(Source::name)
    }

    pub fn name(&self) -> String {
        self.sources.get(self.current).or(self.sources.last()).map_or(String::new(), Source::name)
    }

    pub fn current(&self) -> Option<(&Rc<File>, Medium)> {
        Some((self.open.as_ref()?, self.sources[self.current].medium()))
    }

    pub fn rewind(&mut self) {
        (self.current, self.rewound) = (0, true);
    }

    /// Never blocks. `known_ready` saves asking when a poll has just said so.
    pub fn read(&mut self, into: &mut [u8], known_ready: bool) -> Result<Got> {
        self.try_read(into, known_ready).with_context(|| format!("cannot read {}", self.name()))
    }

    fn try_read(&mut self, into: &mut [u8], known_ready: bool) -> io::Result<Got> {
        let Some(source) = self.sources.get(self.current) else { return Ok(Got::End) };
        let mut file: &File = match &self.open {
            Some(file) => file,
            None => self.open.insert(Rc::new(source.open(self.rewound)?)),
        };
        if !(known_ready || source.medium() == Medium::File || os::is_ready(file, PollFlags::IN)) {
            return Ok(Got::Nothing);
        }
        match file.read(into) {
            Ok(0) => {
                (self.current, self.open) = (self.current + 1, None);
                Ok(Got::FileEnd)
            }
            Ok(length) => Ok(Got::Bytes(length)),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(Got::Nothing)
            }
            Err(error) => Err(error),
        }
    }
}
