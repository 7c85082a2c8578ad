//! The processes that wait on a shared bucket, in order of turn.
//!
//! A ticket charges nothing: those behind it only leave its share alone. It lapses unless it is
//! renewed, so a process that is killed or suspended soon drops out.

use serde::{Deserialize, Serialize};

use crate::units::{Cost, Rate, Time};

/// Beyond this many, processes wait without a ticket.
const LONGEST: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line(Vec<Ticket>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub id: u64,
    pub share: Cost,
    pub lapses: Time,
    /// Set while it waits for these. It then holds up only those who name them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<Rate>,
}

impl Line {
    pub fn expire(&mut self, now: Time) {
        self.0.retain(|ticket| ticket.lapses > now);
    }

    pub fn empty_at(&self) -> Time {
        self.0.iter().map(|ticket| ticket.lapses).fold(Time::START, Time::max)
    }

    pub fn has(&self, id: u64) -> bool {
        self.0.iter().any(|ticket| ticket.id == id)
    }

    pub fn others(&self, id: u64) -> u64 {
        self.0.iter().filter(|ticket| ticket.id != id).count() as u64
    }

    /// The shares before `id`'s ticket; all of them if it has none.
    pub fn ahead_of(&self, id: u64, quotas: &[Rate]) -> Cost {
        let ahead = self.0.iter().take_while(|ticket| ticket.id != id);
        let ahead = ahead.filter(|ticket| ticket.quotas.iter().all(|quota| quotas.contains(quota)));
        ahead.fold(Cost::ZERO, |sum, ticket| sum + ticket.share)
    }

    /// Renews a ticket, or adds it at the back.
    pub fn join(&mut self, ticket: Ticket) {
        match self.0.iter().position(|held| held.id == ticket.id) {
            Some(place) => self.0[place] = ticket,
            None if self.0.len() < LONGEST => self.0.push(ticket),
            None => {}
        }
    }

    pub fn leave(&mut self, id: u64) {
        self.0.retain(|ticket| ticket.id != id);
    }
}
