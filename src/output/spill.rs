//! The files that `--dropped` and `--failed` append records to.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result};

pub struct Spill {
    file: BufWriter<File>,
    name: String,
}

impl Spill {
    pub fn new(file: File, name: String) -> Spill {
        Spill { file: BufWriter::with_capacity(64 * 1024, file), name }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn append(&mut self, records: &[u8]) -> Result<()> {
        self.file.write_all(records).with_context(|| format!("cannot write to {}", self.name))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.flush().with_context(|| format!("cannot write to {}", self.name))
    }
}
