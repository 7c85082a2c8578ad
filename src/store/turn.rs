//! Even shares: how much a process draws when others are waiting too.

use std::time::Duration;

use super::format::Stored;
use super::line::Ticket;
use crate::limiter::{Allowance, Goods, Grant, Limiter, Request, Schedule, Wait};
use crate::units::{Cost, Hold, Rate};

/// A waiter asks again this often, to renew its ticket and to see overrides.
pub const RECHECK: Duration = Duration::from_millis(100);

/// A process that has not asked for this long has gone.
pub const LAPSE: Duration = RECHECK.saturating_mul(2);

/// Draws up to one share, behind those who were first, and gets in line for the rest.
pub fn take_turn(
    stored: &mut Stored,
    id: u64,
    turn: Duration,
    request: &Request,
    goods: impl Goods,
) -> Grant {
    if stored.is_paused() {
        return Grant::withheld(Hold::Pause);
    }
    let (limiter, now, others) = (stored.in_force(), stored.now, stored.line.others(id));
    let share = share(&limiter, turn, others + 1);
    let share_of =
        |goods: &_| Goods::fit(goods, &Allowance::up_to(share)).most(Goods::first(goods));
    let offered = if others == 0 { goods } else { goods.split(share_of(&goods)).0 };
    let request = Request { ahead: stored.line.ahead_of(id, &limiter.quotas), ..*request };
    let mut grant = limiter.draw(&mut stored.state, now, &request, offered);
    if !grant.taken.is_zero() {
        stored.line.leave(id);
    }
    let (rest, ahead) = (goods.split(grant.taken).1, stored.line.ahead_of(id, &limiter.quotas));
    grant.wait = limiter.wait(&stored.state, now, ahead, rest);
    match &mut grant.wait {
        Some(Wait { first, all, hold }) if *first <= request.patience => {
            let next = rest.split(share_of(&rest)).0;
            if others > 0 {
                // Sleep until the whole share is due, so that all turns are the same size.
                let whole = limiter.wait(&stored.state, now, ahead, next);
                *first = whole.map_or(*first, |whole| whole.all.max(*first));
                *all = *first;
            }
            let quotas = if *hold == Hold::Quota { limiter.quotas } else { Vec::new() };
            let lapses = now + first.saturating_add(RECHECK).min(LAPSE);
            stored.line.join(Ticket { id, share: next.total(), lapses, quotas });
        }
        _ => stored.line.leave(id),
    }
    grant
}

/// The most that one of several waiters takes in a turn.
fn share(limiter: &Limiter, turn: Duration, waiters: u64) -> Cost {
    let by_rate = match &limiter.schedule {
        Some(Schedule::Batch(rate)) => rate.amount / waiters / 2,
        Some(schedule) => schedule.rate().worth(turn),
        None => u64::MAX,
    };
    let by_quota = |share: Cost, quota: &Rate| share.capped(quota.unit, quota.amount / 32);
    limiter.quotas.iter().fold(Cost::MAX.capped(limiter.unit, by_rate), by_quota)
}
