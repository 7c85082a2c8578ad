//! The text of keys, for marks and rankings. A lane has only its key's hash, so the text is kept
//! here, and only for keys that have had drops or been sampled.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::key_table::KeyHash;
use crate::sink::LaneId;
use crate::text;

const LONGEST_NAME: usize = 256;
const LONGEST_SHOWN: usize = 64;
/// With this many forgotten keys, the half with the fewest drops is left out.
const MOST_FORGOTTEN: usize = 110_000;

/// A key's text, and an amount to rank it by.
type Counted = (Box<[u8]>, u64);

#[derive(Default)]
pub struct KeyNames {
    /// By lane, with how many records each has had of late.
    live: Vec<Option<Counted>>,
    /// By hash, with how much was dropped of each.
    forgotten: HashMap<u64, Counted>,
}

impl KeyNames {
    pub fn get(&self, lane: LaneId) -> Option<&[u8]> {
        self.live.get(lane.0 as usize)?.as_ref().map(|(name, _)| &**name)
    }

    /// Names a lane, and returns what was dropped of its key before that was last forgotten.
    pub fn insert(&mut self, lane: LaneId, key: KeyHash, name: &[u8]) -> u64 {
        self.live.resize(self.live.len().max(lane.0 as usize + 1), None);
        self.live[lane.0 as usize] = Some((name[..name.len().min(LONGEST_NAME)].into(), 0));
        self.forgotten.remove(&key.short()).map_or(0, |(_, dropped)| dropped)
    }

    /// Frees a lane's name, unless its key has had drops.
    pub fn forget(&mut self, lane: LaneId, key: KeyHash, dropped: u64) {
        let name = self.live.get_mut(lane.0 as usize).and_then(Option::take);
        let (Some((name, _)), 1..) = (name, dropped) else { return };
        if self.forgotten.len() >= MOST_FORGOTTEN {
            let mut ranks: Vec<_> = self.forgotten.iter().map(|(&hash, it)| (it.1, hash)).collect();
            let median = *ranks.select_nth_unstable(MOST_FORGOTTEN / 2).1;
            self.forgotten.retain(|&hash, (_, dropped)| (*dropped, hash) > median);
        }
        self.forgotten.insert(key.short(), (name, dropped));
    }

    pub fn count_records(&mut self, lane: LaneId, records: u64) {
        self.live[lane.0 as usize].iter_mut().for_each(|(_, count)| *count += records);
    }

    /// Old counts fade, so that the busiest keys are those of the last few seconds.
    pub fn fade(&mut self) {
        self.live.iter_mut().flatten().for_each(|(_, count)| *count -= *count / 4);
    }

    pub fn busiest(&self, how_many: usize) -> Vec<(String, u64)> {
        highest(self.live.iter().flatten().map(|(name, count)| (&**name, *count)), how_many)
    }

    pub fn most_dropped(
        &self,
        how_many: usize,
        dropped: impl Fn(LaneId) -> u64,
    ) -> Vec<(String, u64)> {
        let lanes = (0..self.live.len() as u32).map(LaneId);
        let live = lanes.filter_map(|lane| Some((self.get(lane)?, dropped(lane))));
        let forgotten = self.forgotten.values().map(|(name, dropped)| (&**name, *dropped));
        highest(live.chain(forgotten), how_many)
    }
}

fn highest<'a>(keys: impl Iterator<Item = (&'a [u8], u64)>, how_many: usize) -> Vec<(String, u64)> {
    let ranks = keys.filter(|&(_, amount)| amount > 0).map(|(key, amount)| (Reverse(amount), key));
    let mut ranks: Vec<_> = ranks.collect();
    if ranks.len() > how_many {
        ranks.select_nth_unstable(how_many);
        ranks.truncate(how_many);
    }
    ranks.sort_unstable();
    let shown = |key: &[u8]| text::printable(&key[..key.len().min(LONGEST_SHOWN)]);
    ranks.into_iter().map(|(Reverse(amount), key)| (shown(key), amount)).collect()
}
