//! How one log writes its stamps, and where in a line they stand.

use super::style::Style;
use super::written::{Written, leads};

/// A stamp that leads its line shows itself within this many bytes, colour codes included.
const LEADING_REACH: usize = 64;

/// What the text that is searched is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Record,
    /// The part of a record that `--time` names.
    Field,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StampLayout {
    style: Style,
    /// If so, a time further along a line is part of a message, and no stamp.
    stamp_leads: bool,
}

impl StampLayout {
    pub fn new(style: Style, stamp_leads: bool) -> StampLayout {
        StampLayout { style, stamp_leads }
    }

    pub fn has_style_of(&self, other: &StampLayout) -> bool {
        self.style == other.style
    }

    pub fn stamp_leads(&self) -> bool {
        self.stamp_leads
    }

    #[inline]
    pub fn find(&self, text: &[u8]) -> Option<Written> {
        let reach = if self.stamp_leads { LEADING_REACH } else { usize::MAX };
        let stamp = self.style.find(text, reach)?;
        (!self.stamp_leads || leads(&text[..stamp.start])).then_some(stamp)
    }
}
