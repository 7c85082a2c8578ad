//! Which of a plan's limits a key gets: those of its own name, of a pattern, or the usual ones.

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_128;

/// A place in a plan's list of limits for keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyClass(pub u32);

impl KeyClass {
    /// For the keys that are not named.
    pub const USUAL: KeyClass = KeyClass(0);
}

#[derive(Clone, Debug, Default)]
pub struct KeyRules {
    /// By the hash of the name, which saves a miss of the cache for each new key.
    exact: HashTable<(u128, KeyClass)>,
    /// Each is the text between its stars.
    patterns: Vec<(Vec<Box<[u8]>>, KeyClass)>,
}

impl KeyRules {
    /// A `*` in `name` stands for any text. False if there is a rule for `name` already.
    pub fn add(&mut self, name: &str, class: KeyClass) -> bool {
        if !name.contains('*') {
            let (hash, is_new) = (xxh3_128(name.as_bytes()), self.named(name.as_bytes()).is_none());
            self.exact.insert_unique(hash as u64, (hash, class), |&(hash, _)| hash as u64);
            return is_new;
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
        self.named(key).or_else(|| Some(by_pattern()?.1)).unwrap_or(KeyClass::USUAL)
    }

    fn named(&self, key: &[u8]) -> Option<KeyClass> {
        let hash = xxh3_128(key);
        self.exact.find(hash as u64, |&(other, _)| other == hash).map(|&(_, class)| class)
    }
}

fn matches(parts: &[Box<[u8]>], key: &[u8]) -> bool {
    let [first, middle @ .., last] = parts else { return false };
    let Some(end) = key.len().checked_sub(last.len()).filter(|&end| end >= first.len()) else {
        return false;
    };
    // Most keys differ within a few bytes, which a loop finds sooner than a call of `memcmp`.
    let (start, between, ending) = (&key[..first.len()], &key[first.len()..end], &key[end..]);
    if !(start.iter().eq(&**first) && ending.iter().eq(&**last)) {
        return false;
    }
    let after =
        |rest: &[u8], part: &[u8]| memchr::memmem::find(rest, part).map(|at| at + part.len());
    middle.iter().try_fold(between, |rest, part| Some(&rest[after(rest, part)?..])).is_some()
}
