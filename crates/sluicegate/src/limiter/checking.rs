use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use super::Edition;
use crate::{Decision, Store, rules::Plan};

/// A check that is under way. Dropping it discards the answer, and does not undo the charge.
#[must_use = "a refused request must not go ahead"]
pub struct Checking<S: Store>(State<S>);

enum State<S: Store> {
    Decided(Decision),
    Waiting(Box<Waiting<S>>),
}

struct Waiting<S: Store> {
    edition: Arc<Edition>,
    plan: Plan,
    deciding: S::Deciding,
}

impl<S: Store> Checking<S> {
    /// An answer that is there at once touches no reference count and allocates nothing.
    #[inline]
    pub(super) fn start(edition: &Arc<Edition>, plan: &mut Plan, store: &S) -> Self {
        if plan.charges.is_empty() {
            return Self(State::Decided(edition.conclude(plan, &[])));
        }
        let mut deciding = store.decide(&plan.charges);
        Self(match Pin::new(&mut deciding).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(verdicts) => State::Decided(edition.conclude(plan, &verdicts)),
            Poll::Pending => {
                let (edition, plan) = (edition.clone(), std::mem::take(plan));
                State::Waiting(Box::new(Waiting { edition, plan, deciding }))
            }
        })
    }

    /// The decision, if it needs no waiting for. With the memory store it never does.
    #[inline]
    pub fn now(&self) -> Option<Decision> {
        match self.0 {
            State::Decided(decision) => Some(decision),
            State::Waiting(_) => None,
        }
    }
}

impl<S: Store> Future for Checking<S> {
    type Output = Decision;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Decision> {
        let decision = match &mut self.0 {
            State::Decided(decision) => *decision,
            State::Waiting(waiting) => {
                let verdicts = ready!(Pin::new(&mut waiting.deciding).poll(cx));
                waiting.edition.conclude(&waiting.plan, &verdicts)
            }
        };
        self.0 = State::Decided(decision);
        Poll::Ready(decision)
    }
}

impl<S: Store> fmt::Debug for Checking<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checking").field(&self.now()).finish()
    }
}
