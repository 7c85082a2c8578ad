//! Opens the files that a run writes, keeps each from being an input or another of them, and
//! writes them all on each turn of the loop.

use std::fs::{File, OpenOptions};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use rustix::fs::Stat;
use rustix::stdio::{stderr, stdout};

use super::port::Descriptor;
use super::side_file::SideFile;
use crate::os::{self, Ready, Waits};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Appended to. Records would be lost without it, so a failure stops the run.
    Keep,
    /// Emptied at the start. It only tells of the run, so the data goes on after a failure.
    Inform,
}

#[derive(Default)]
pub struct SideFiles {
    /// Inputs by name.
    inputs: Vec<(String, Stat)>,
    /// Outputs by the option that names them.
    outputs: Vec<(&'static str, Stat)>,
    /// Each is taken off this list when its failure has been reported.
    files: Vec<(SideFile, Purpose)>,
}

impl SideFiles {
    pub fn beside(inputs: Vec<(String, Stat)>) -> Result<SideFiles> {
        let mut files = SideFiles { inputs, ..SideFiles::default() };
        files.claim("stdout", rustix::fs::fstat(stdout()).context("cannot use stdout")?)?;
        Ok(files)
    }

    pub fn open(
        &mut self,
        option: &'static str,
        path: &Path,
        purpose: Purpose,
    ) -> Result<SideFile> {
        let name = text::path(path);
        let side_file = if let Some(stat) = rustix::fs::stat(path).ok().filter(is_stderr) {
            self.claim(option, stat)?;
            // A socket cannot be opened by its name, and a file must keep one offset.
            SideFile::new(name, Box::new(Descriptor::new(stderr())), None)
        } else {
            let file = self.open_file(option, path, &mut File::options())?;
            let is_regular = file.metadata().is_ok_and(|about| about.is_file());
            if is_regular && purpose == Purpose::Inform {
                file.set_len(0).with_context(|| format!("cannot write to {name}"))?;
            }
            let shared = (is_regular && purpose == Purpose::Keep)
                .then(|| File::options().read(true).write(true).open(path).ok());
            SideFile::new(name, Box::new(Descriptor::new(file)), shared.flatten())
        };
        Ok(self.add(side_file, purpose))
    }

    /// For a file that its user reads and writes itself, such as the journal. It is appended to.
    pub fn open_file(
        &mut self,
        option: &'static str,
        path: &Path,
        options: &mut OpenOptions,
    ) -> Result<File> {
        let failed = || format!("cannot write to {}", text::path(path));
        let file = options.append(true).create(true).open(path).with_context(failed)?;
        self.claim(option, rustix::fs::fstat(&file).with_context(failed)?)?;
        Ok(file)
    }

    pub fn add(&mut self, file: SideFile, purpose: Purpose) -> SideFile {
        self.files.push((file.clone(), purpose));
        file
    }

    /// Takes in what a sleep has found.
    pub fn wake(&self, ready: &Ready) {
        self.files.iter().for_each(|(file, _)| file.writer().wake(ready));
    }

    /// Writes what each file takes now, and returns the failures that are new.
    pub fn flush(&mut self) -> Vec<(Purpose, anyhow::Error)> {
        let mut failures = Vec::new();
        self.files.retain(|(file, purpose)| {
            file.flush();
            let Some(error) = file.take_error() else { return true };
            failures.push((*purpose, anyhow!("cannot write to {}: {error}", file.name())));
            false
        });
        failures
    }

    pub fn waits<'a>(&'a self, waits: &mut Waits<'a>) {
        let writers = self.files.iter().map(|(file, _)| file.writer());
        writers.filter(|writer| writer.is_blocked()).for_each(|writer| writer.waits(waits));
    }

    /// Whether a file that keeps records is so far behind that no more input should be read.
    pub fn is_backed_up(&self) -> bool {
        self.files.iter().any(|(file, purpose)| *purpose == Purpose::Keep && file.is_backed_up())
    }

    /// The files that wait for their readers, and how many bytes each has left.
    pub fn stalled(&self) -> impl Iterator<Item = (&str, u64)> {
        let left = self.files.iter().map(|(file, _)| (file.name(), file.unwritten().bytes));
        left.filter(|&(_, bytes)| bytes > 0)
    }

    fn claim(&mut self, option: &'static str, stat: Stat) -> Result<()> {
        if let Some((input, _)) = self.inputs.iter().find(|(_, it)| os::is_same_file(it, &stat)) {
            bail!("{input} is both an input and {option}; write to another file");
        }
        if let Some((other, _)) = self.outputs.iter().find(|(_, it)| os::is_same_file(it, &stat)) {
            bail!("{other} and {option} are the same file; give each its own");
        }
        self.outputs.push((option, stat));
        Ok(())
    }
}

fn is_stderr(named: &Stat) -> bool {
    rustix::fs::fstat(stderr()).is_ok_and(|own| os::is_same_inode(named, &own))
}
