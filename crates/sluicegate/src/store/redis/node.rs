//! One Redis server as its callers see it: a queue behind a breaker.

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{
    address::Address,
    job::{Answer, Job, Work},
    queue::Queue,
};

pub(super) struct Node {
    pub address: Address,
    line: Mutex<Line>,
    work_arrived: Notify,
}

struct Line {
    queue: Queue,
    /// The breaker is open: work is dropped at once, which tells its caller.
    failing: bool,
}

impl Node {
    pub(super) fn new(address: Address) -> Self {
        let line = Mutex::new(Line { queue: Queue::new(), failing: false });
        Self { address, line, work_arrived: Notify::new() }
    }

    pub(super) fn submit(&self, work: Work, caller: oneshot::Sender<Answer>) {
        self.enqueue(|queue| queue.push(work, caller));
    }

    pub(super) fn resubmit(&self, job: Job) {
        self.enqueue(|queue| queue.push_again(job));
    }

    fn enqueue(&self, push: impl FnOnce(&mut Queue)) {
        let mut line = self.line.lock();
        if line.failing {
            return;
        }
        let was_empty = line.queue.len() == 0;
        push(&mut line.queue);
        drop(line);
        if was_empty {
            self.wake();
        }
    }

    pub(super) fn wake(&self) {
        self.work_arrived.notify_one();
    }

    pub(super) async fn woken(&self) {
        self.work_arrived.notified().await;
    }

    pub(super) fn take(&self, charges: usize) -> Vec<Job> {
        self.line.lock().queue.take(charges)
    }

    /// The jobs in the queue.
    pub(super) fn waiting(&self) -> usize {
        self.line.lock().queue.len()
    }

    pub(super) fn is_failing(&self) -> bool {
        self.line.lock().failing
    }

    /// Opens or closes the breaker. Opening it fails whatever waits.
    pub(super) fn set_failing(&self, failing: bool) {
        self.line.lock().failing = failing;
        if failing {
            drop(self.take(usize::MAX));
        }
    }
}
