//! Putting a shared bucket's quota history back together, after its store has lost it.
//!
//! Each process has a copy of the lost history, as of its last call. The copies overlap, so the
//! fullest counts. What has been charged since the loss is in none of them, so it counts on top.

use serde::{Deserialize, Serialize};

use super::state::State;
use super::window::Window;
use crate::units::Now;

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

    pub fn expire(&mut self, now: Now) {
        self.0.retain_mut(|window| {
            window.expire(now.time);
            window.empty_at(now) > now.time
        });
    }

    /// Charges `state` for what `copy` has and earlier copies lacked. Each has clocks of its own.
    pub fn merge(&mut self, state: &mut State, now: Now, copy: &State, copy_now: Now) {
        self.expire(now);
        for theirs in copy.windows.iter().filter(|it| it.empty_at(copy_now) > copy_now.time) {
            let quota = theirs.quota();
            let [recovered, ours] = [&mut self.0, &mut state.windows].map(|windows| {
                let found = windows.iter().position(|window| window.serves(&quota));
                let index = found.unwrap_or_else(|| {
                    windows.push(Window::new(&quota, now));
                    windows.len() - 1
                });
                &mut windows[index]
            });
            for (time, cost) in recovered.charges() {
                ours.refund(now.time, time, now.time, cost);
            }
            recovered.top_up(now.time, theirs, copy_now.time);
            recovered.charges().into_iter().for_each(|(time, cost)| ours.record(time, cost));
        }
    }
}
