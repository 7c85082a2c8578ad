//! The one place that checks every limit, and then charges them all.

use std::time::Duration;

use super::allowance::{Allowance, Items};
use crate::units::{Cost, Hold, Time};

/// What is asked of a limit.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// The least that can go by itself.
    pub first: Cost,
    /// All that is at hand. More may follow.
    pub total: Cost,
    /// The lateness that may be made up, from `Credit`.
    pub credit: Duration,
    /// Otherwise what is refused is dropped, and the length of a wait is of no interest.
    pub will_wait: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    /// Until the first item may go.
    pub first: Duration,
    /// Until there is room for all of them.
    pub all: Duration,
    pub hold: Hold,
}

impl Wait {
    /// A wait whose end is not known. Whatever ends it must wake the loop.
    pub const fn indefinite(hold: Hold) -> Wait {
        Wait { first: Duration::MAX, all: Duration::MAX, hold }
    }
}

/// Something that allows only so much. `allowance` is always called first, with the same `now`.
pub trait Limit {
    /// What may go now.
    fn allowance(&mut self, now: Time, demand: &Demand) -> Allowance;

    /// `stretch` multiplies the charge to the bucket, and so the gap that follows.
    fn charge(&mut self, now: Time, cost: Cost, stretch: f64);

    /// How long `demand` must wait. `None` if it may ask again at once.
    fn wait(&mut self, now: Time, demand: &Demand) -> Option<Wait>;
}

/// A limit, and the terms on which items ask to pass it.
pub struct Claim<'a, L: ?Sized> {
    pub limit: &'a mut L,
    pub credit: Duration,
    pub stretch: f64,
    pub will_wait: bool,
}

impl<L: Limit + ?Sized> Claim<'_, L> {
    #[inline(always)]
    fn demand(&self, items: impl Items) -> Demand {
        let (first, total) = (items.first(), items.total());
        Demand { first, total, credit: self.credit, will_wait: self.will_wait }
    }

    #[inline(always)]
    fn allowance(&mut self, now: Time, items: impl Items) -> Allowance {
        self.limit.allowance(now, &self.demand(items))
    }

    #[inline(always)]
    fn wait(&mut self, now: Time, items: impl Items) -> Option<Wait> {
        self.limit.wait(now, &self.demand(items))
    }
}

/// What holds back the items that were not admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The limit of these items alone, such as their key's.
    Own(Wait),
    /// The limit that they have in common with others.
    Common(Wait),
    /// The limits allow more, but the receiver has no room.
    Room,
}

#[derive(Clone, Copy, Debug)]
pub struct Admission {
    /// The leading part that may go, and has been charged.
    pub taken: Cost,
    /// `None` if all may go, or the rest may ask again at once.
    pub refusal: Option<Refusal>,
    /// What the limit that refused still allows. A later, smaller item may fit it.
    pub left: Allowance,
}

/// Charges both limits for as much of `items` as they and `room` allow.
#[inline(always)]
pub fn admit<A: Limit + ?Sized, B: Limit + ?Sized>(
    now: Time,
    items: impl Items,
    mut own: Option<Claim<A>>,
    mut common: Option<Claim<B>>,
    room: &Allowance,
) -> Admission {
    let by_own = own.as_mut().map(|own| own.allowance(now, items));
    let past_own = by_own.as_ref().map_or(items, |allowance| items.within(allowance));
    let mut common = if past_own.total().is_zero() { None } else { common.as_mut() };
    let by_common = common.as_mut().map(|common| common.allowance(now, past_own));
    let past_both = by_common.as_ref().map_or(past_own, |allowance| past_own.within(allowance));

    let taken = if past_both.total().is_zero() { Cost::ZERO } else { past_both.fit(room) };
    if !taken.is_zero() {
        if let Some(own) = &mut own {
            own.limit.charge(now, taken, own.stretch);
        }
        if let Some(common) = &mut common {
            common.limit.charge(now, taken, common.stretch);
        }
    }

    let (refusal, allowance) = if taken == items.total() {
        (None, None)
    } else if taken != past_both.total() {
        (Some(Refusal::Room), Some(*room))
    } else if taken != past_own.total() {
        let wait = common.and_then(|common| common.wait(now, past_own.split(taken).1));
        (wait.map(Refusal::Common), by_common)
    } else {
        (own.and_then(|mut own| own.wait(now, items.split(taken).1)).map(Refusal::Own), by_own)
    };
    let left = allowance.map_or(Allowance::ALL, |allowance| allowance.after(taken));
    Admission { taken, refusal, left }
}
