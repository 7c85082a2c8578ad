//! A copy of the input, for `--repeat` when the input is small or cannot be read again.

use std::io::{Read, Seek, Write};

use anyhow::{Context, Result, ensure};
use tempfile::SpooledTempFile;

use super::Got;
use crate::record::records::Framing;

const IN_MEMORY: usize = 1 << 20;
const LONGEST: u64 = 4 << 30;
const FAILED: &str = "cannot keep the input for --repeat in a temporary file; set TMPDIR";

pub struct Recording {
    copy: SpooledTempFile,
    length: u64,
    pub is_playing: bool,
}

impl Recording {
    pub fn new() -> Recording {
        Recording { copy: SpooledTempFile::new(IN_MEMORY), length: 0, is_playing: false }
    }

    pub fn record(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        ensure!(self.length <= LONGEST, "--repeat keeps at most 4 GiB of a pipe; give a FILE");
        self.copy.write_all(bytes).context(FAILED)
    }

    /// A recording shorter than `read_size` is first copied end to end, so that one read plays many
    /// passes.
    pub fn rewind(&mut self, framing: Framing, read_size: usize) -> Result<()> {
        let length = self.length as usize;
        let joins = !matches!(framing, Framing::Chunk(size) if !length.is_multiple_of(size));
        if !self.is_playing && joins && (1..read_size).contains(&length) {
            let mut pass = Vec::new();
            self.copy.rewind().and_then(|()| self.copy.read_to_end(&mut pass)).context(FAILED)?;
            self.record(&pass.repeat(read_size / length - 1))?;
        }
        self.is_playing = true;
        self.copy.rewind().context(FAILED)
    }

    pub fn play(&mut self, into: &mut [u8]) -> Result<Got> {
        let length = self.copy.read(into).context(FAILED)?;
        Ok(if length == 0 { Got::End } else { Got::Bytes(length) })
    }
}
