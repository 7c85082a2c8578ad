//! Turns text that was saved as UTF-16, or with lines that end in CR alone, into UTF-8 with LF.

use anyhow::{Result, ensure};
use encoding_rs::{DecoderResult, Encoding, UTF_8};

pub struct Decoder {
    utf16: Option<encoding_rs::Decoder>,
    ends_lines_in_cr: bool,
}

impl Decoder {
    /// For a file that begins with `start`. `None` if it can be used as it is.
    pub fn for_file(start: &[u8]) -> Option<Decoder> {
        let utf16 = Encoding::for_bom(start).map(|it| it.0).filter(|&encoding| encoding != UTF_8);
        let text = utf16.unwrap_or(UTF_8).decode(start).0;
        // A CR at the very end may have its LF in the next read.
        let lone_crs =
            text.split('\r').skip(1).filter(|rest| !rest.is_empty() && !rest.starts_with('\n'));
        let ends_lines_in_cr = lone_crs.count() > text.matches('\n').count();
        let utf16 = utf16.map(Encoding::new_decoder_with_bom_removal);
        (utf16.is_some() || ends_lines_in_cr).then_some(Decoder { utf16, ends_lines_in_cr })
    }

    /// What is unusual about the file, and how to convert it by hand.
    pub fn cause_and_cure(&self) -> &'static str {
        match self.utf16 {
            Some(_) => "is UTF-16; convert it first with `iconv -f UTF-16 -t UTF-8`",
            None => "has lines that end in CR alone; convert it first with `tr '\\r' '\\n'`",
        }
    }

    /// No `bytes` mean the end of the file.
    pub fn decode(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut decoded = match &mut self.utf16 {
            None => bytes.to_vec(),
            Some(decoder) => {
                let mut text = String::with_capacity(2 * bytes.len() + 16);
                let result = decoder.decode_to_string_without_replacement(
                    bytes,
                    &mut text,
                    bytes.is_empty(),
                );
                ensure!(
                    result.0 == DecoderResult::InputEmpty,
                    "it starts as UTF-16, but is damaged; save it again"
                );
                text.into_bytes()
            }
        };
        if self.ends_lines_in_cr {
            decoded.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(decoded)
    }
}
