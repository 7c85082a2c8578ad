//! Putting a shared bucket's quota history back together, after its store has lost it.
//!
//! Each process has a copy of the lost history, as of its last call. The copies overlap, so the
//! fullest counts. What has been charged since the loss is in none of them, so it counts on top.

use serde::{Deserialize, Serialize};

use super::limiter::{Limiter, State};
use super::window::Window;

/// The part of a bucket's quota history that came from copies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recovered(Vec<Window>);

impl Recovered {
    /// For a history that is itself a copy.
    pub fn all_of(state: &State) -> Recovered {
        Recovered(state.windows.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The limiter supplies the time.
    pub fn expire(&mut self, Limiter { clock, .. }: &Limiter) {
        self.0.retain_mut(|window| {
            window.expire(clock.at);
            window.empty_at(*clock) > clock.at
        });
    }

    /// Charges `state` for what `copy` has and earlier copies lacked. Each limiter supplies the
    /// time on its own side.
    pub fn merge(&mut self, limiter: &Limiter, state: &mut State, copy: (&Limiter, &State)) {
        self.expire(limiter);
        let (now, their_clock) = (limiter.clock.at, copy.0.clock);
        for theirs in &copy.1.windows {
            if theirs.empty_at(their_clock) > their_clock.at {
                let [recovered, ours] = [&mut self.0, &mut state.windows].map(|windows| {
                    let found = windows.iter().position(|window| window.counts_like(theirs));
                    let index = found.unwrap_or_else(|| {
                        windows.push(theirs.blank(now));
                        windows.len() - 1
                    });
                    &mut windows[index]
                });
                ours.subtract(now, recovered);
                recovered.top_up(now, theirs, their_clock.at);
                ours.add(recovered);
            }
        }
    }
}
