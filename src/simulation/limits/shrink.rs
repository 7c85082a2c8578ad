//! Takes away from a failing case all that its failure does not need.

use super::case::*;

pub fn smallest(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    while let Some(next) =
        simpler(&case).find(|next| *next != case && next.is_sound() && fails(next))
    {
        case = next;
    }
    case
}

fn simpler(case: &Case) -> impl Iterator<Item = Case> + use<> {
    let mut all = Vec::new();
    let mut with = |change: &dyn Fn(&mut Case)| {
        all.push(case.clone());
        change(all.last_mut().unwrap());
    };
    with(&|case| case.sharing = None);
    with(&|case| case.sharing = case.sharing.map(|_| Sharing { processes: 1, round_trip: 0 }));
    with(&|case| case.jobs = None);
    with(&|case| case.jobs = case.jobs.map(|jobs| Jobs { batch: 1, ..jobs }));
    with(&|case| case.jobs = case.jobs.map(|jobs| Jobs { retries: 0, ..jobs }));
    with(&|case| case.jobs = case.jobs.map(|jobs| Jobs { per_key: None, ..jobs }));
    with(&|case| case.jobs = case.jobs.map(|jobs| Jobs { has_fail_if: false, ..jobs }));
    with(&|case| case.check = None);
    with(&|case| case.has_pass = false);
    with(&|case| case.lateness = 0);
    with(&|case| case.reader = Reader::Prompt);
    with(&|case| case.backlog = None);
    with(&|case| case.total = None);
    with(&|case| (case.has_keys, case.total) = (false, None));
    with(&|case| (case.drop, case.queue) = (None, None));
    with(&|case| case.drop = None);
    with(&|case| case.queue = None);
    with(&|case| case.burst = None);
    with(&|case| case.spacing = Spacing::Even);
    with(&|case| case.noon = 0);
    (0..case.quotas.len()).for_each(|index| with(&|case| _ = case.quotas.remove(index)));
    (0..case.spans.len()).for_each(|index| with(&|case| _ = case.spans.remove(index)));
    (0..case.sets.len()).for_each(|index| with(&|case| _ = case.sets.remove(index)));
    for index in 0..case.named.len() {
        with(&|case| _ = case.named.remove(index));
        with(&|case| case.named[index].rate = None);
        with(&|case| case.named[index].burst = None);
        with(&|case| case.named[index].quotas.clear());
        with(&|case| case.named[index].jobs_per_key = None);
    }
    for index in 0..case.clumps.len() {
        with(&|case| case.clumps[index].costs = &["10"]);
        with(&|case| _ = case.clumps.remove(index));
        with(&|case| case.clumps[index].lines = case.clumps[index].lines.div_ceil(2));
        with(&|case| case.clumps[index].keys = 1);
    }
    all.into_iter()
}
