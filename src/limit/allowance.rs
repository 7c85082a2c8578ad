//! How much may go, and how things are cut to fit.

use crate::units::{Cost, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub unit: Unit,
    /// What fits in the bucket.
    pub fits: u64,
    /// An item of any size may follow this much or less, because it then finds the bucket empty.
    pub empty_until: Option<u64>,
    /// Never to be exceeded, even by such an item.
    pub ceiling: Cost,
}

impl Allowance {
    pub const ALL: Allowance = Allowance::up_to(Cost::MAX);
    pub const NONE: Allowance = Allowance::up_to(Cost::ZERO);

    pub const fn up_to(ceiling: Cost) -> Allowance {
        Allowance { unit: Unit::Bytes, fits: u64::MAX, empty_until: None, ceiling }
    }

    /// The room left in something that holds `capacity` and has `used` in it.
    pub fn room(unit: Unit, capacity: u64, used: u64) -> Allowance {
        let (fits, empty_until) = (capacity.saturating_sub(used), (used == 0).then_some(0));
        Allowance { unit, fits, empty_until, ceiling: Cost::MAX }
    }

    /// The most that may go without an oversize item.
    pub fn limit(&self) -> Cost {
        self.ceiling.capped(self.unit, self.fits)
    }

    pub fn admits(&self, item: Cost) -> bool {
        item.is_within(self.ceiling)
            && (item.of(self.unit) <= self.fits || self.empty_until.is_some())
    }

    /// What both allow. They must count in the same unit, unless one is only a ceiling.
    pub fn and(&self, other: &Allowance) -> Allowance {
        let tighter = if self.fits <= other.fits { self } else { other };
        let looser = if self.fits <= other.fits { other } else { self };
        // An item that is too large for the tighter must still get past the looser.
        let (empty_until, ceiling) = match (tighter.empty_until, looser.empty_until) {
            (Some(one), Some(another)) => (Some(one.min(another)), Cost::MAX),
            (until, None) => (until, Cost::MAX.capped(looser.unit, looser.fits)),
            (None, Some(_)) => (None, Cost::MAX),
        };
        let ceiling = ceiling.least(self.ceiling).least(other.ceiling);
        Allowance { empty_until, ceiling, ..*tighter }
    }

    /// What is left once `spent` has gone.
    pub fn after(&self, spent: Cost) -> Allowance {
        Allowance {
            unit: self.unit,
            fits: self.fits.saturating_sub(spent.of(self.unit)),
            empty_until: self.empty_until.and_then(|until| until.checked_sub(spent.of(self.unit))),
            ceiling: self.ceiling - spent,
        }
    }
}

/// A row of items, of which a leading part may go.
pub trait Items: Copy {
    fn total(&self) -> Cost;

    /// The least that can go by itself.
    fn first(&self) -> Cost;

    /// The cost of the longest leading part that `allowance` admits.
    fn fit(&self, allowance: &Allowance) -> Cost;

    /// The leading part that costs `front`, which came from `first` or `fit`, and the rest.
    fn split(&self, front: Cost) -> (Self, Self);

    fn within(&self, allowance: &Allowance) -> Self {
        self.split(self.fit(allowance)).0
    }
}

/// A cost by itself is one item that cannot be cut.
impl Items for Cost {
    fn total(&self) -> Cost {
        *self
    }

    fn first(&self) -> Cost {
        *self
    }

    #[inline(always)]
    fn fit(&self, allowance: &Allowance) -> Cost {
        if allowance.admits(*self) { *self } else { Cost::ZERO }
    }

    fn split(&self, front: Cost) -> (Cost, Cost) {
        (front, *self - front)
    }
}
