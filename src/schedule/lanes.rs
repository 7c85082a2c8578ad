//! A lane for each key: its account with the limits, its waiting records and its drops. Without
//! `--key` there is just one. `Lanes` makes every change to them, and so knows their totals.

use std::time::Duration;

use super::account::Account;
use super::key_names::KeyNames;
use super::key_table::{KeyHash, KeyTable, prefetch};
use super::router::Router;
use super::wait_queue::WaitQueue;
use crate::counters::KeyRanking;
use crate::limit::{KeyClass, KeyRules, Plan};
use crate::record::{Records, Tag};
use crate::sink::LaneId;
use crate::units::{Cost, Now, Time};

pub const MOST_KEYS: usize = 1_000_000;
/// For records with no key.
pub const KEYLESS: LaneId = LaneId(0);
/// For new keys that cannot wait for room in a full table.
pub const SURPLUS: LaneId = LaneId(1);

/// Up to this many keys, only time brings on a sweep.
const MANY_KEYS: usize = 128 * 1024;
const SWEEP_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Lane {
    account: Account,
    /// `None` while nothing waits.
    queue: Option<Box<WaitQueue>>,
    /// In the rate's unit.
    dropped: u64,
    /// Under `--mark`, the records dropped since the last one that was sent or queued.
    gap: u64,
}

impl Lane {
    /// It has records waiting, and no job running.
    fn is_unserved(&self) -> bool {
        self.queue.is_some() && self.account.jobs().running == 0
    }

    fn totals(&self) -> Totals {
        self.queue.as_ref().map_or(Totals::default(), |queue| Totals {
            queued: queue.waiting,
            memory: queue.memory,
            unserved: self.is_unserved().into(),
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub queued: Cost,
    pub memory: u64,
    /// The lanes that have records waiting, and no job running.
    pub unserved: u64,
}

pub struct Lanes {
    pub router: Option<Router>,
    rules: KeyRules,
    table: KeyTable<Lane>,
    pub totals: Totals,
    names: KeyNames,
    sweep_at_size: usize,
    last_sweep: Time,
    has_open_gaps: bool,
    last_gap_check: Time,
}

impl Lanes {
    pub fn new(router: Option<Router>, rules: KeyRules) -> Lanes {
        Lanes {
            router,
            rules,
            table: KeyTable::new(2),
            totals: Totals::default(),
            names: KeyNames::default(),
            sweep_at_size: MANY_KEYS,
            last_sweep: Time::START,
            has_open_gaps: false,
            last_gap_check: Time::START,
        }
    }

    pub fn live_keys(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    pub fn key_of(&mut self, record: Records) -> Option<KeyHash> {
        Some(self.table.hash(&self.router.as_mut()?.key_of(record)?))
    }

    pub fn hash_of(&self, id: LaneId) -> KeyHash {
        self.table.hash_of(id)
    }

    /// Guesses the lanes of up to `GROUP` keys, and starts to load them. Each step has a short loop
    /// of its own, which lets the most cache misses overlap.
    pub fn prefetch(&self, keys: impl Iterator<Item = Option<KeyHash>>, guesses: &mut [LaneId]) {
        for (key, guess) in keys.zip(&mut *guesses) {
            *guess = key.and_then(|key| self.table.guess(key)).unwrap_or(KEYLESS);
        }
        match self.totals.memory {
            0 => guesses.iter().for_each(|&id| self.table.prefetch(id)),
            _ => self.prefetch_queues(guesses.iter().copied()),
        }
    }

    /// Starts to load lanes and the records that wait in them, a step of the way at a time.
    #[inline(never)]
    pub fn prefetch_queues(&self, ids: impl Iterator<Item = LaneId> + Clone) {
        ids.clone().for_each(|id| self.table.prefetch(id));
        let queues = ids.filter_map(|id| self.queue(id));
        queues.clone().for_each(prefetch);
        for bytes in queues.filter_map(|queue| Some(queue.oldest()?.0.bytes())) {
            let last = bytes.len() - 1;
            [0, last.min(64), last].iter().for_each(|&at| prefetch(&bytes[at]));
        }
    }

    /// The lane of `record`, which has `key`. `None` if it is new, and there is no room for it.
    #[inline(always)]
    pub fn find_or_open(
        &mut self,
        record: Records,
        key: Option<KeyHash>,
        guess: LaneId,
    ) -> Option<LaneId> {
        let Some(key) = key else { return Some(KEYLESS) };
        if self.table.hash_of(guess) == key { Some(guess) } else { self.open(record, key) }
    }

    #[inline]
    pub fn account(&self, id: LaneId) -> &Account {
        &self.table[id].account
    }

    /// Not for starting or ending a job, which `change_account` keeps count of.
    #[inline]
    pub fn account_mut(&mut self, id: LaneId) -> &mut Account {
        &mut self.table[id].account
    }

    pub fn change_account<R>(&mut self, id: LaneId, change: impl FnOnce(&mut Account) -> R) -> R {
        self.change(id, |lane| change(&mut lane.account))
    }

    /// Moves every lane from the limits `old` to `new`.
    pub fn change_limits(&mut self, old: &Plan, new: &Plan, now: Time) {
        for id in self.table.ids() {
            let account = &mut self.table[id].account;
            let (old, new) = (old.of(account.class), new.of(account.class));
            account.state.change_limits(old, new, now);
        }
    }

    #[inline]
    pub fn queue(&self, id: LaneId) -> Option<&WaitQueue> {
        self.table[id].queue.as_deref()
    }

    /// Takes a lane's queue out, so that its records can be sent while the lane changes.
    #[inline(always)]
    pub fn take_queue(&mut self, id: LaneId) -> Option<Box<WaitQueue>> {
        self.change(id, |lane| lane.queue.take())
    }

    /// Puts back what `take_queue` took, unless nothing waits in it any more.
    #[inline(always)]
    pub fn return_queue(&mut self, id: LaneId, queue: Box<WaitQueue>) {
        self.change(id, |lane| lane.queue = Some(queue).filter(|it| !it.waiting.is_zero()));
    }

    pub fn push(&mut self, now: Time, id: LaneId, records: Records, tag: Tag) {
        self.change(id, |lane| {
            let gap = if tag.is_retry() { 0 } else { std::mem::take(&mut lane.gap) };
            lane.queue.get_or_insert_with(|| WaitQueue::new(now).into()).push(records, tag, gap);
        });
    }

    /// The records dropped since the last one that was sent or queued.
    #[inline]
    pub fn gap(&self, id: LaneId) -> u64 {
        self.table[id].gap
    }

    #[inline]
    pub fn set_gap(&mut self, id: LaneId, gap: u64) {
        self.table[id].gap = gap;
        self.has_open_gaps |= gap > 0;
    }

    /// When `mark_quiet_gaps` next has something to do.
    pub fn next_gap_check(&self) -> Time {
        if self.has_open_gaps { self.last_gap_check + SWEEP_GAP } else { Time::NEVER }
    }

    /// Now and then, hands `mark` the gaps that cannot grow, because the lane `is_rested`.
    pub fn mark_quiet_gaps(
        &mut self,
        now: Time,
        is_rested: impl Fn(&Account) -> bool,
        mut mark: impl FnMut(u64, Option<&[u8]>),
    ) {
        if now < self.next_gap_check() {
            return;
        }
        (self.last_gap_check, self.has_open_gaps) = (now, false);
        for id in self.table.ids() {
            let lane = &mut self.table[id];
            if lane.gap > 0 && lane.queue.is_none() && is_rested(&lane.account) {
                mark(std::mem::take(&mut lane.gap), self.name(id));
            }
            self.has_open_gaps |= self.table[id].gap > 0;
        }
    }

    /// Each lane with gaps that have not been marked, and their size.
    pub fn gaps(&self) -> impl Iterator<Item = (LaneId, u64)> {
        let gaps = |id| self.table[id].gap + self.queue(id).map_or(0, WaitQueue::gaps);
        self.table.ids().map(move |id| (id, gaps(id))).filter(|&(_, gap)| gap > 0)
    }

    /// Counts `amount` against the key of `records`.
    #[inline(always)]
    pub fn count_drops(&mut self, id: LaneId, records: Records, amount: u64) {
        if self.table[id].dropped == 0 {
            self.sample(id, records, 0);
        }
        self.table[id].dropped += amount;
    }

    /// Remembers the text of a lane's key, which `record` has. It stands for `weight` records when
    /// the busiest keys are ranked.
    #[inline(never)]
    pub fn sample(&mut self, id: LaneId, record: Records, weight: u64) {
        let Some(router) = &mut self.router else { return };
        if self.names.get(id).is_none() {
            let name = match id {
                KEYLESS => b"(no key)".into(),
                SURPLUS => b"(overflow)".into(),
                _ => router.key_of(record).unwrap_or_default(),
            };
            self.table[id].dropped += self.names.insert(id, self.table.hash_of(id), &name);
        }
        self.names.count_records(id, weight);
    }

    /// The key of a lane that has had drops.
    pub fn name(&self, id: LaneId) -> Option<&[u8]> {
        self.names.get(id).filter(|_| id != KEYLESS)
    }

    /// Everything that waits, in order within each key.
    pub fn waiting(&self) -> impl Iterator<Item = (Records<'_>, Tag)> {
        self.table.ids().filter_map(|id| self.queue(id)).flat_map(WaitQueue::iter)
    }

    pub fn next_sweep(&self) -> Time {
        self.last_sweep + SWEEP_GAP
    }

    /// Now and then, forgets the lanes that have been like new ones since `since`, so that no
    /// debt is forgiven. With very many keys a gap cannot wait for its key's next record, and goes
    /// to `mark`. False if no sweep was due.
    pub fn sweep(
        &mut self,
        now: Now,
        since: Time,
        plan: &Plan,
        mut mark: impl FnMut(u64, &[u8]),
    ) -> bool {
        let has_grown = (self.sweep_at_size..MOST_KEYS).contains(&self.table.len());
        if now.time < self.next_sweep() && !has_grown {
            return false;
        }
        let keeps_gaps = self.table.len() < MANY_KEYS;
        self.table.retain(|id, key, lane| {
            if lane.queue.is_some()
                || (keeps_gaps && lane.gap > 0)
                || !lane.account.is_forgettable(plan, now, since)
            {
                return true;
            }
            if let (Some(name), 1..) = (self.names.get(id), lane.gap) {
                mark(lane.gap, name);
            }
            self.names.forget(id, key, lane.dropped);
            false
        });
        self.names.fade();
        if self.table[SURPLUS].account.is_forgettable(plan, now, since) {
            self.table[SURPLUS].account = Account::default();
        }
        self.sweep_at_size = (2 * self.table.len()).max(self.table.peak_len()).max(MANY_KEYS);
        self.last_sweep = now.time;
        true
    }

    #[inline(never)]
    fn open(&mut self, record: Records, key: KeyHash) -> Option<LaneId> {
        if let Some(id) = self.table.find(key) {
            return Some(id);
        }
        // A key leaves the surplus lane only behind its own records, and with the debt there.
        let surplus = &self.table[SURPLUS];
        if self.table.len() >= MOST_KEYS || surplus.queue.is_some() {
            return None;
        }
        let router = self.router.as_mut().filter(|_| !self.rules.is_empty());
        let name = router.and_then(|router| router.key_of(record));
        let class = name.map_or(KeyClass::USUAL, |name| self.rules.class_of(&name));
        let lane = Lane { account: surplus.account.with_same_debt(class), ..Lane::default() };
        Some(self.table.insert(key, lane))
    }

    #[inline(always)]
    fn change<R>(&mut self, id: LaneId, change: impl FnOnce(&mut Lane) -> R) -> R {
        let lane = &mut self.table[id];
        let before = lane.totals();
        let result = change(lane);
        let (after, all) = (lane.totals(), &mut self.totals);
        all.queued = all.queued + after.queued - before.queued;
        all.memory = all.memory + after.memory - before.memory;
        all.unserved = all.unserved + after.unserved - before.unserved;
        result
    }
}

impl KeyRanking for Lanes {
    fn most_dropped(&self, how_many: usize) -> Vec<(String, u64)> {
        self.names.most_dropped(how_many, |id| self.table[id].dropped)
    }

    fn busiest(&self, how_many: usize) -> Vec<(String, u64)> {
        self.names.busiest(how_many)
    }
}
