//! The one queue of notices. Any part of a run posts here, and the loop shows them between turns.
//!
//! The queue belongs to the thread, as a logger's would, so that no type has to carry it.

use std::cell::RefCell;
use std::panic::Location;

#[derive(Default)]
struct Queue {
    waiting: Vec<String>,
    /// The calls of `once` that have posted.
    spent: Vec<&'static Location<'static>>,
}

thread_local!(static QUEUE: RefCell<Queue> = RefCell::default());

pub fn post(text: impl Into<String>) {
    QUEUE.with_borrow_mut(|queue| queue.waiting.push(text.into()));
}

/// Posts only the first time in a run that this line of code is reached.
#[track_caller]
pub fn once<T: Into<String>>(text: impl FnOnce() -> T) {
    let caller = Location::caller();
    if !QUEUE.with_borrow(|queue| queue.spent.contains(&caller)) {
        QUEUE.with_borrow_mut(|queue| queue.spent.push(caller));
        post(text());
    }
}

/// What has been posted since the last call, oldest first.
pub fn take() -> Vec<String> {
    QUEUE.with_borrow_mut(|queue| std::mem::take(&mut queue.waiting))
}

/// A test may make many runs on one thread.
#[cfg(test)]
pub fn start_run() {
    QUEUE.take();
}
