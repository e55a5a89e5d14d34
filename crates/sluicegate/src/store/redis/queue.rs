//! The requests that wait for one node: merged when identical, and shed when too many.

use std::collections::{HashMap, VecDeque};

use smallvec::smallvec;
use tokio::sync::oneshot;

use super::job::{Answer, Detour, Job, Work};
use crate::store::Counter;

/// The most requests that wait. From half of this, the busiest keys are turned away.
const MOST_WAITING: usize = 65_536;
/// Counters whose waiting requests are told apart.
const TALLIES: usize = 16_384;

pub(super) struct Queue {
    jobs: VecDeque<(Job, u64)>,
    /// How many jobs have left, so that a job's number stays the same as the queue moves.
    served: usize,
    /// The number of the job that each request would join, by the hash of its charges.
    mergeable: HashMap<u64, usize, ahash::RandomState>,
    crowd: Crowd,
}

/// How the waiting requests are spread over counters.
struct Crowd {
    requests: usize,
    tallies: Box<[u32]>,
    sum_of_squares: u64,
}

impl Queue {
    pub(super) fn new() -> Self {
        let crowd = Crowd { requests: 0, tallies: vec![0; TALLIES].into(), sum_of_squares: 0 };
        Self { jobs: VecDeque::new(), served: 0, mergeable: HashMap::default(), crowd }
    }

    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    pub(super) fn push(&mut self, work: Work, caller: oneshot::Sender<Answer>) {
        if self.crowd.should_shed(&work) {
            let _ = caller.send(Answer::Overloaded);
            return;
        }
        self.crowd.count(&work, 1);
        let mut signature = 0;
        if let Work::Decide(charges) = &work {
            signature = self.mergeable.hasher().hash_one(charges);
            let last = self.served.wrapping_add(self.jobs.len());
            let number = *self.mergeable.entry(signature).or_insert(last);
            if let Some((twin, _)) = self.jobs.get_mut(number.wrapping_sub(self.served))
                && matches!(&twin.work, Work::Decide(same) if same == charges)
            {
                return twin.callers.push(caller);
            }
        }
        let job = Job { work, callers: smallvec![caller], detour: Detour::default() };
        self.jobs.push_back((job, signature));
    }

    /// Puts a job that was turned away first in line.
    pub(super) fn push_again(&mut self, job: Job) {
        self.crowd.count(&job.work, job.callers.len() as i32);
        self.served = self.served.wrapping_sub(1);
        self.jobs.push_front((job, 0));
    }

    /// Takes the first jobs, until they have about this many charges.
    pub(super) fn take(&mut self, charges: usize) -> Vec<Job> {
        let mut taken = Vec::with_capacity(self.jobs.len().min(charges));
        let mut room = charges;
        while room > 0
            && let Some((job, signature)) = self.jobs.pop_front()
        {
            self.served = self.served.wrapping_add(1);
            self.mergeable.remove(&signature);
            self.crowd.count(&job.work, -(job.callers.len() as i32));
            room = room.saturating_sub(job.work.counters().count());
            taken.push(job);
        }
        taken
    }
}

impl Crowd {
    /// A request is busy if its counters have more requests waiting than the average request's do.
    /// A counter that everybody shares adds to both sides, and so singles nobody out.
    fn should_shed(&self, work: &Work) -> bool {
        match work {
            // A correction is for a request that was served, and is not to be lost lightly.
            Work::Adjust(_) => self.requests >= 2 * MOST_WAITING,
            // Each comes from a task that waits for its answer.
            Work::Import(_) | Work::Errand(_) => false,
            Work::Decide(_) if self.requests < MOST_WAITING / 2 => false,
            Work::Decide(_) => {
                let load: u64 = work.counters().map(|c| u64::from(self.tallies[tally(c)])).sum();
                // The margin keeps a flood from slipping in among busier neighbours.
                let busy = load > 64 && 4 * load * self.requests as u64 >= 3 * self.sum_of_squares;
                busy || self.requests >= MOST_WAITING
            }
        }
    }

    fn count(&mut self, work: &Work, requests: i32) {
        self.requests = self.requests.saturating_add_signed(requests as isize);
        for counter in work.counters() {
            let tally = &mut self.tallies[tally(counter)];
            self.sum_of_squares -= u64::from(*tally).pow(2);
            *tally = tally.saturating_add_signed(requests);
            self.sum_of_squares += u64::from(*tally).pow(2);
        }
    }
}

fn tally(counter: &Counter) -> usize {
    (counter.digest[0] ^ counter.family.0) as usize % TALLIES
}
