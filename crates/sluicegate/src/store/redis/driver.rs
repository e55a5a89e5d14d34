//! The task that serves one node. It sends at once when idle, and whatever arrives while a round
//! is in flight goes together in the next, so batches grow with the load and add no delay.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use redis::{Pipeline, RedisError, Value};
use sluicegate_core::Micros;
use tokio::time::{sleep, timeout};

use super::{
    address::Topology,
    credit::Trip,
    error::Fault,
    job::{Answer, Call, Job, Outcome, Work},
    layout::Tag,
    link::{Link, within},
    node::Node,
    router::Router,
    script::PROBE,
    wire::{self, Decoded},
};

/// Charges in one round: a little over a millisecond of Redis's time.
const ROUND: usize = 256;
/// An idle connection is tested this often, so that a request is not the first to find it dead.
const HEARTBEAT: Duration = Duration::from_secs(1);
pub(super) const RETRY_EVERY: Duration = Duration::from_millis(200);
/// Redirects settle within a few hops. More mean that the nodes disagree.
const MOST_HOPS: u8 = 16;

pub(super) struct Driver {
    router: Arc<Router>,
    node: Arc<Node>,
}

impl Driver {
    pub(super) async fn run(router: Arc<Router>, node: Arc<Node>) {
        let driver = Self { router, node };
        while let Some(link) = driver.connect().await {
            let Err(fault) = driver.serve(link).await else { break };
            if fault.is_disconnection() {
                driver.router.health.report(&driver.node.address, Err(&fault));
            } else {
                driver.fail(&fault);
                sleep(RETRY_EVERY).await;
            }
        }
        driver.node.set_failing(true);
    }

    /// Tries until the node is healthy, or no longer wanted. Requests wait for one timeout at most.
    async fn connect(&self) -> Option<Link> {
        let mut connecting = pin!(async {
            loop {
                match self.open_link().await {
                    Ok(link) => return Some(link),
                    Err(fault) => self.fail(&fault),
                }
                sleep(RETRY_EVERY).await;
                if self.router.retire_if_unused(&self.node) {
                    return None;
                }
            }
        });
        let link = match within(self.router.timeout, &mut connecting).await {
            Ok(link) => link,
            Err(_) => {
                self.node.set_failing(true);
                connecting.await
            }
        }?;
        self.node.set_failing(false);
        self.router.health.report(&self.node.address, Ok(()));
        Some(link)
    }

    async fn open_link(&self) -> Result<Link, Fault> {
        let mut link = self.router.dialer.dial(&self.node.address, &self.router.url.login).await?;
        if !self.probe(&mut link).await? {
            let store = &self.node.address;
            tracing::warn!(%store, "this Redis user may not run TIME: using this instance's clock");
        }
        Ok(link)
    }

    /// Tests that a decision would work, and says whether it would be on the store's clock.
    async fn probe(&self, link: &mut Link) -> Result<bool, Fault> {
        let cluster = self.router.url.topology == Topology::Cluster;
        // Two slots expose a Cluster that was taken for a single server.
        let tags: Vec<_> = match cluster {
            true => vec![self.router.tag_served_by(&self.node).unwrap_or(Tag::FLEET)],
            false => Tag::all().take(2).collect(),
        };
        let keys: Vec<_> = tags.iter().map(|&tag| self.router.layout.format(tag)).collect();
        let answer = match link.ask(PROBE.call(true, keys.len()).arg(&keys)).await {
            Err(Fault::Redis(error)) if error.code() == Some("NOSCRIPT") => {
                link.ask(PROBE.call(false, keys.len()).arg(&keys)).await
            }
            answer => answer,
        };
        match answer {
            Err(Fault::Redis(error)) if cluster && error.redirect_node().is_some() => Ok(true),
            answer => answer,
        }
    }

    fn fail(&self, fault: &Fault) {
        self.node.set_failing(true);
        self.router.health.report(&self.node.address, Err(fault));
    }

    /// Ends without an error when the node is no longer wanted.
    async fn serve(&self, mut link: Link) -> Result<(), Fault> {
        loop {
            let jobs = self.node.take(ROUND);
            if !jobs.is_empty() {
                self.send_round(&mut link, jobs).await?;
                self.let_callers_catch_up().await;
            } else if self.router.is_closed() {
                return Ok(());
            } else if link.idle(timeout(HEARTBEAT, self.node.woken())).await?.is_err() {
                if self.router.retire_if_unused(&self.node) {
                    return Ok(());
                }
                self.probe(&mut link).await?;
            }
        }
    }

    /// A call costs Redis as much as eight decisions, so the tasks that are ready to run get to add
    /// their requests first. This waits for nothing that has yet to arrive.
    async fn let_callers_catch_up(&self) {
        for _ in 0..4 {
            let before = self.node.waiting();
            tokio::task::yield_now().await;
            if !(before + 1..ROUND).contains(&self.node.waiting()) {
                break;
            }
        }
    }

    async fn send_round(&self, link: &mut Link, jobs: Vec<Job>) -> Result<(), Fault> {
        if jobs.iter().all(|job| job.detour.hops > 3) {
            // The nodes need a moment to agree on who has the slot.
            sleep(Duration::from_millis(2)).await;
        }
        let Router { layout, clock, .. } = &*self.router;
        let calls = Call::group(jobs, self.router.url.topology == Topology::Cluster);
        let mut pipeline = Pipeline::with_capacity(calls.len());
        for call in &calls {
            if call.follows_asking() {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(wire::encode(call, layout, clock));
        }

        let (sent, started) = (clock.now(), Instant::now());
        let replies = link.send(&pipeline).await;
        self.router.latency.record_since(started);
        let mut replies = replies?.into_iter();
        let mut result = Ok(());
        for call in calls {
            let delivered = match replies.nth(call.follows_asking().into()) {
                Some(Value::ServerError(error)) => self.redirect(call, error.into()),
                Some(reply) => self.deliver(call.jobs, &reply, sent),
                None => Err(Fault::Garbled),
            };
            result = result.and(delivered);
        }
        result
    }

    fn deliver(&self, mut jobs: Vec<Job>, reply: &Value, sent: Micros) -> Result<(), Fault> {
        match jobs.first().map(|job| &job.work) {
            Some(Work::Errand(_)) => {
                jobs.iter_mut().for_each(|job| job.answer_all(|| Answer::Replied(reply.clone())))
            }
            Some(Work::Import(_)) => {
                jobs.iter_mut().for_each(|job| job.answer_all(|| Answer::Adjusted))
            }
            _ => {
                let Decoded { outcomes, strayed } =
                    wire::decode(reply, &jobs).ok_or(Fault::Garbled)?;
                for index in strayed.into_iter().rev() {
                    let mut job = jobs.remove(index);
                    job.detour.declared = true;
                    self.node.resubmit(job);
                }
                self.deliver_outcomes(
                    jobs,
                    &outcomes,
                    Trip { sent, received: self.router.clock.now() },
                );
            }
        }
        Ok(())
    }

    /// Callers are answered last, so that their next requests find what this reply has taught.
    fn deliver_outcomes(&self, mut jobs: Vec<Job>, outcomes: &[Outcome], trip: Trip) {
        self.router.calls.fetch_add(1, Relaxed);
        let mut rest = outcomes;
        let own = |job: &Job| rest.split_off(..job.work.counters().count()).unwrap_or_default();
        let outcomes: Vec<_> = jobs.iter().map(own).collect();
        self.router.refusals.learn(jobs.iter().zip(outcomes.iter().copied()), trip);
        for (job, outcomes) in jobs.iter_mut().zip(outcomes) {
            self.router.account_for(job, outcomes, trip);
            job.answer(outcomes);
        }
    }

    /// Sends jobs again only if the error says that the script did not run.
    fn redirect(&self, call: Call, error: RedisError) -> Result<(), Fault> {
        let Call { jobs, spans_slots } = call;
        let cluster = self.router.url.topology == Topology::Cluster;
        let code = error.code().unwrap_or_default();
        let node = match (code, self.node.address.redirect(&error)) {
            ("NOSCRIPT", _) => self.node.clone(),
            ("MOVED" | "ASK", _) if spans_slots => self.node.clone(),
            ("TRYAGAIN", _) if cluster => self.node.clone(),
            ("MOVED" | "ASK", Some(target)) if cluster => self.router.node_at(&target),
            // Decisions need fewer permissions than errands, and can go on.
            ("ERR" | "NOPERM", _) if jobs.iter().all(|job| matches!(job.work, Work::Errand(_))) => {
                self.router.health.report_errand(&error);
                return Ok(());
            }
            _ => return Err(error.into()),
        };
        // In reverse, because each goes to the front of the line.
        for mut job in jobs.into_iter().rev() {
            let detour = &mut job.detour;
            match code {
                // That was about the first page alone.
                "MOVED" | "ASK" | "TRYAGAIN" if spans_slots => detour.declared = true,
                "MOVED" => {
                    self.router.route(job.work.tag(), &node.address);
                    detour.asking = false;
                }
                "TRYAGAIN" if detour.alone && job.work.charges().len() != 1 => {
                    job.answer_all(|| Answer::Scattered);
                    continue;
                }
                // In a moving slot, each key may be on either node.
                "TRYAGAIN" => detour.alone = true,
                "ASK" => (detour.alone, detour.asking) = (true, true),
                _ => detour.uncached = true,
            }
            detour.hops += 1;
            if detour.hops <= MOST_HOPS {
                node.resubmit(job);
            }
        }
        Ok(())
    }
}
