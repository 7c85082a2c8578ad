//! The limit on the whole flow, which records meet after their key's and before the sink's room.

use std::time::Duration;

use super::pacer::Offer;
use super::shares::Shares;
use crate::limit::{
    Admission, Allowance, CATCH_UP, Items, Late, Limits, Meter, State, Terms, Wait, admit,
};
use crate::shared::SharedBucket;
use crate::units::{Cost, Now};

pub struct Flow {
    /// With `shared`, this follows only the process's own rate.
    pub state: State,
    pub shared: Option<Box<SharedBucket>>,
    pub shares: Option<Shares>,
}

impl Flow {
    pub fn is_open(&self, limits: &Limits) -> bool {
        limits.is_unlimited() && self.shared.is_none()
    }

    /// `credit` is the lateness that may be made up.
    #[inline(always)]
    pub fn admit<I: Items>(
        &mut self,
        limits: &Limits,
        now: Now,
        items: I,
        offer: &Offer,
        terms: Terms,
        credit: Duration,
    ) -> Admission {
        let meter = Meter::of_rate(limits, &mut self.state, now, credit, items.first());
        let to_sink = |items| fit_room(items, offer.room);
        let mut admission = match &mut self.shared {
            Some(shared) => admit(items, shared.beside(meter), terms, to_sink),
            None => admit(items, meter.with_quotas(), terms, to_sink),
        };
        if admission.wait != Some(Wait::NO_ROOM) {
            admission.wait = admission.wait.map(Wait::for_flow);
            self.shares.iter_mut().for_each(|it| it.note(now.time, offer.key, admission.taken));
        }
        admission
    }

    /// Charges output that reached its reader late as if it were sent now.
    pub fn recharge(&mut self, limits: &Limits, now: Now, late: &Late) {
        let mut meter = Meter::of_rate(limits, &mut self.state, now, CATCH_UP, Cost::ZERO);
        match &mut self.shared {
            Some(shared) => shared.recharge(&mut meter, late),
            None => meter.with_quotas().recharge(late),
        }
    }
}

/// As much of `items` as the sink has room for.
#[inline(always)]
pub fn fit_room(items: impl Items, room: &Allowance) -> Admission {
    let taken = items.fit(room);
    let wait = (taken != items.total()).then_some(Wait::NO_ROOM);
    Admission { taken, wait, left: Allowance::NONE }
}
