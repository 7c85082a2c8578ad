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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Ticket {
    id: u64,
    share: Cost,
    /// How many units it has had more than the last to be served. The line is in this order.
    lead: u64,
    lapses: Time,
    /// Set while it waits for these. It then holds up only those who name them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    quotas: Vec<Rate>,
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

    /// The shares before `id`'s ticket (all, if it has none), and its lead over the first of them.
    pub fn ahead_of(&self, id: u64, quotas: &[Rate]) -> (Cost, u64) {
        let lead = self.0.iter().find(|ticket| ticket.id == id).map_or(0, |own| own.lead);
        let ahead = self.0.iter().take_while(|ticket| ticket.id != id);
        let ahead = ahead.filter(|ticket| ticket.quotas.iter().all(|quota| quotas.contains(quota)));
        ahead.fold((Cost::ZERO, 0), |(shares, most), ticket| {
            (shares + ticket.share, lead.saturating_sub(ticket.lead).max(most))
        })
    }

    /// Newcomers go in order of arrival. But among flows that come back for more, one starts with
    /// a lead of the `units` it asks for, unless it `must_know` its wait and so cannot be overtaken.
    pub fn join(&mut self, id: u64, units: u64, must_know: bool) {
        if !self.has(id) && self.0.len() < LONGEST {
            let back = self.0.last().map_or(0, |back| back.lead);
            let lead = if back == 0 || must_know { back.min(units) } else { units };
            self.insert(Ticket { id, lead, ..Ticket::default() });
        }
    }

    pub fn renew(&mut self, id: u64, share: Cost, lapses: Time, quotas: Vec<Rate>) {
        if let Some(ticket) = self.0.iter_mut().find(|ticket| ticket.id == id) {
            *ticket = Ticket { id, share, lead: ticket.lead, lapses, quotas };
        }
    }

    /// `id` has taken `units`, so it goes behind all who have had no more than it.
    pub fn advance(&mut self, id: u64, units: u64) {
        let Some(served) = self.0.extract_if(.., |ticket| ticket.id == id).next() else { return };
        self.0.iter_mut().for_each(|ticket| ticket.lead = ticket.lead.saturating_sub(served.lead));
        self.insert(Ticket { lead: if self.0.is_empty() { 0 } else { units }, ..served });
    }

    fn insert(&mut self, ticket: Ticket) {
        self.0.insert(self.0.partition_point(|held| held.lead <= ticket.lead), ticket);
    }

    pub fn leave(&mut self, id: u64) {
        self.0.retain(|ticket| ticket.id != id);
    }
}
