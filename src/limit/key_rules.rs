//! Which of a plan's limits a key gets: those of its own name, of a pattern, or the usual ones.

use std::collections::HashMap;

/// A place in a plan's list of limits for keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyClass(pub u32);

impl KeyClass {
    /// For the keys that are not named.
    pub const USUAL: KeyClass = KeyClass(0);
}

#[derive(Clone, Debug, Default)]
pub struct KeyRules {
    exact: HashMap<Box<[u8]>, KeyClass>,
    /// Each is the text between its stars.
    patterns: Vec<(Vec<Box<[u8]>>, KeyClass)>,
}

impl KeyRules {
    /// A `*` in `name` stands for any text. False if there is a rule for `name` already.
    pub fn add(&mut self, name: &str, class: KeyClass) -> bool {
        if !name.contains('*') {
            return self.exact.insert(name.as_bytes().into(), class).is_none();
        }
        let parts: Vec<_> = name.split('*').map(|part| part.as_bytes().into()).collect();
        let is_new = self.patterns.iter().all(|(other, _)| *other != parts);
        self.patterns.push((parts, class));
        is_new
    }

    pub fn patterns(&self) -> usize {
        self.patterns.len()
    }

    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.patterns.is_empty()
    }

    /// An exact name wins, and then the first pattern.
    pub fn class_of(&self, key: &[u8]) -> KeyClass {
        let by_pattern = || self.patterns.iter().find(|(parts, _)| matches(parts, key));
        self.exact.get(key).or_else(|| Some(&by_pattern()?.1)).copied().unwrap_or(KeyClass::USUAL)
    }
}

fn matches(parts: &[Box<[u8]>], key: &[u8]) -> bool {
    let [first, middle @ .., last] = parts else { return false };
    let Some(between) = key.strip_prefix(&**first).and_then(|rest| rest.strip_suffix(&**last))
    else {
        return false;
    };
    let after =
        |rest: &[u8], part: &[u8]| memchr::memmem::find(rest, part).map(|at| at + part.len());
    middle.iter().try_fold(between, |rest, part| Some(&rest[after(rest, part)?..])).is_some()
}
