//! Even shares: how much a process draws when others are waiting too.

use std::time::Duration;

use super::format::Stored;
use super::line::Line;
use crate::limit::{Allowance, CATCH_UP, Grant, Items, Limiter, Request, Schedule, Wait};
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
    items: impl Items,
) -> Grant {
    if stored.is_paused() {
        return Grant::withheld(Hold::Pause);
    }
    let (limiter, now, others) = (stored.in_force(), stored.now, stored.line.others(id));
    let share = share(&limiter, turn, others + 1);
    let share_of =
        |items: &_| Items::fit(items, &Allowance::up_to(share)).most(Items::first(items));
    let offered = if others == 0 { items } else { items.split(share_of(&items)).0 };
    stored.line.join(id, offered.total().of(limiter.unit), request.patience < Duration::MAX);
    // The bucket has been waited for, even if not by this process, so its catch-up must be kept.
    let waited = if others > 0 { CATCH_UP } else { request.waited };
    let request = Request { waited, ahead: set_aside(&stored.line, id, &limiter), ..*request };
    let mut grant = limiter.draw(&mut stored.state, now, &request, offered);
    if !grant.taken.is_zero() {
        stored.line.advance(id, grant.taken.of(limiter.unit));
    }
    let (rest, ahead) = (items.split(grant.taken).1, set_aside(&stored.line, id, &limiter));
    let next = rest.split(share_of(&rest)).0;
    grant.wait = limiter.wait(&stored.state, now, ahead, rest);
    match &mut grant.wait {
        Some(Wait { first, all, hold }) if *first <= request.patience => {
            if others > 0 {
                // Sleep until the whole share is due, so that all turns are the same size.
                let whole = limiter.wait(&stored.state, now, ahead, next);
                *first = whole.map_or(*first, |whole| whole.all.max(*first));
                *all = *first;
            }
            let quotas = if *hold == Hold::Quota { limiter.quotas } else { Vec::new() };
            let lapses = now + first.saturating_add(RECHECK).min(LAPSE);
            stored.line.renew(id, next.total(), lapses, quotas);
        }
        // Only the size of a turn stopped it, so it comes straight back.
        None if grant.taken == offered.total() && !next.total().is_zero() => {
            stored.line.renew(id, next.total(), now + CATCH_UP, Vec::new());
        }
        _ => stored.line.leave(id),
    }
    grant
}

/// What `id` must leave to those ahead: their shares, or its lead over them. The lead counts only
/// as far as can be made up, in case they want no more.
fn set_aside(line: &Line, id: u64, limiter: &Limiter) -> Cost {
    let (shares, lead) = line.ahead_of(id, &limiter.quotas);
    let most = limiter.schedule.as_ref().map_or(0, |schedule| schedule.rate().worth(CATCH_UP));
    shares.most(Cost::only(limiter.unit, lead.min(most)))
}

/// The most that one of several waiters takes in a turn.
fn share(limiter: &Limiter, turn: Duration, waiters: u64) -> Cost {
    let by_rate = match &limiter.schedule {
        Some(Schedule::Batch(rate)) => rate.amount / waiters,
        Some(schedule) => schedule.rate().worth(turn),
        None => u64::MAX,
    };
    let by_quota = |share: Cost, quota: &Rate| share.capped(quota.unit, quota.amount / 32);
    limiter.quotas.iter().fold(Cost::MAX.capped(limiter.unit, by_rate), by_quota)
}
