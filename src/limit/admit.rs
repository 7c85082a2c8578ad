//! The one place that checks a limit and then charges it.

use std::time::Duration;

use super::allowance::{Allowance, Items};
use crate::units::{Cost, Hold};

/// The one way of saying "not now".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    /// Until the first item may go.
    pub first: Duration,
    /// Until there is room for all of them.
    pub all: Duration,
    pub hold: Hold,
    pub scope: Scope,
}

/// Who has to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only those who asked. Other keys may go.
    Lane,
    /// Everyone, for the limit on the whole flow.
    Flow,
    /// Everyone: the limits allow more, but the sink has no room.
    Sink,
}

impl Wait {
    pub const NO_ROOM: Wait = Wait { scope: Scope::Sink, ..Wait::indefinite(Hold::Nothing) };

    pub const fn new(length: Duration, hold: Hold) -> Wait {
        Wait { first: length, all: length, hold, scope: Scope::Lane }
    }

    /// A wait whose end is not known. Whatever ends it must wake the loop.
    pub const fn indefinite(hold: Hold) -> Wait {
        Wait::new(Duration::MAX, hold)
    }

    pub const fn for_flow(self) -> Wait {
        Wait { scope: Scope::Flow, ..self }
    }
}

/// The terms on which items ask to pass a limit.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// Multiplies the charge to the bucket, and so the gap that follows.
    pub stretch: f64,
    /// Otherwise what is refused is dropped, and the length of a wait is of no interest.
    pub will_wait: bool,
}

impl Terms {
    pub const PATIENT: Terms = Terms { stretch: 1.0, will_wait: true };
}

/// Something that allows only so much, as of one moment. Only `admit` calls these.
///
/// `first` is the least that can go by itself, and `total` is all that is at hand.
pub trait Limit {
    fn allowance(&mut self, first: Cost, total: Cost, terms: Terms) -> Allowance;

    fn charge(&mut self, cost: Cost, terms: Terms);

    /// `None` if the items may ask again at once.
    fn wait(&mut self, first: Cost, total: Cost, terms: Terms) -> Option<Wait>;
}

#[derive(Clone, Copy, Debug)]
pub struct Admission {
    /// The leading part that may go, and has been charged.
    pub taken: Cost,
    /// What holds back the rest. `None` if there is none, or it may ask again at once.
    pub wait: Option<Wait>,
    /// What the limit that refused still allows. A later, smaller item may fit it.
    pub left: Allowance,
}

impl Admission {
    pub const fn all(taken: Cost) -> Admission {
        Admission { taken, wait: None, left: Allowance::ALL }
    }

    pub const fn refused(wait: Wait) -> Admission {
        Admission { taken: Cost::ZERO, wait: Some(wait), left: Allowance::NONE }
    }
}

/// Offers to `next` as much of `items` as `limit` allows, and charges `limit` for what that takes.
///
/// Limits are combined by nesting these calls, so that none is charged for what another refuses.
#[inline(always)]
pub fn admit<I: Items>(
    items: I,
    mut limit: impl Limit,
    terms: Terms,
    next: impl FnOnce(I) -> Admission,
) -> Admission {
    let allowance = limit.allowance(items.first(), items.total(), terms);
    let allowed = items.within(&allowance);
    let admission =
        if allowed.total().is_zero() { Admission::all(Cost::ZERO) } else { next(allowed) };
    let taken = admission.taken;
    if !taken.is_zero() {
        limit.charge(taken, terms);
    }
    if taken == items.total() || taken != allowed.total() {
        return admission;
    }
    let rest = items.split(taken).1;
    let wait = limit.wait(rest.first(), rest.total(), terms);
    Admission { taken, wait, left: allowance.after(taken) }
}
