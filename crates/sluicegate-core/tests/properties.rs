//! Each algorithm admits neither too much nor too little, and its waits are exact.
//!
//! The reference here keeps every admitted request and applies the definitions to the whole list,
//! so it shares no state and no arithmetic with the code under test.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use sluicegate_core::{Algorithm, Demand, Log, Micros, Quota, Reading, State};

const START: Micros = 1_800_000_000_000_000;

/// One counter, as a store keeps it.
#[derive(Clone)]
struct Counter {
    quota: Quota,
    state: State,
    log: Log,
}

impl Counter {
    fn read(&mut self, cost: u64, now: Micros) -> Reading {
        self.state.advance(&self.quota, now);
        if self.quota.algorithm() == Algorithm::SlidingLog {
            self.log.advance(&self.quota, now);
            self.state = State::Log(self.log.summary(&self.quota, cost, now));
        }
        Reading::take(self.quota, Demand::new(cost), self.state, now)
    }

    fn check(&mut self, cost: u64, now: Micros) -> Reading {
        let mut reading = self.read(cost, now);
        reading.charge();
        if reading.charged {
            self.state = reading.state;
            self.log.push(cost, now);
        }
        reading
    }
}

/// The units in use at `now`, times the period.
fn defined_use(quota: &Quota, admitted: &[(Micros, u64)], now: Micros) -> u128 {
    let period = quota.period().micros();
    let since = |from: Micros| -> u128 {
        admitted.iter().filter(|(at, _)| *at >= from).map(|(_, cost)| u128::from(*cost)).sum()
    };
    let window = now - now % period;
    match quota.algorithm() {
        // The most by which any stretch up to now has taken more than the rate gave.
        Algorithm::TokenBucket | Algorithm::LeakyBucket => {
            let earned = |from| u128::from(now - from) * u128::from(quota.count());
            let excess = |from| (since(from) * u128::from(period)).saturating_sub(earned(from));
            admitted.iter().map(|&(from, _)| excess(from)).max().unwrap_or(0)
        }
        Algorithm::FixedWindow => since(window) * u128::from(period),
        Algorithm::SlidingLog => since(now - period + 1) * u128::from(period),
        Algorithm::SlidingCounter => {
            let previous = since(window - period) - since(window);
            since(window) * u128::from(period) + previous * u128::from(window + period - now)
        }
    }
}

fn quotas() -> impl Strategy<Value = Quota> {
    let size = || prop_oneof![3 => 1..30u64, 1 => 1..1_000_000_000_000u64];
    let periods = select(&["3ms", "s", "7s", "min", "day", "30days"][..]);
    (select(&Algorithm::ALL[..]), size(), periods, proptest::option::of(size())).prop_map(
        |(algorithm, count, period, size)| {
            let quota = Quota::parse(algorithm, &format!("{count}/{period}")).unwrap();
            // Waits saturate at half a million years, which a larger bucket could pass.
            let size = size.map(|size| size.min(count * 100_000));
            size.and_then(|n| quota.with_burst(n).or(quota.with_queue(n)).ok()).unwrap_or(quota)
        },
    )
}

/// Each request's time and cost.
fn traffic(quota: Quota) -> impl Strategy<Value = (Quota, Vec<(Micros, u64)>)> {
    let (period, capacity) = (quota.period().micros(), quota.capacity());
    let gap = prop_oneof![2 => Just(0), 8 => 0..period / 8, 1 => 0..3 * period];
    let cost = prop_oneof![Just(1), 0..=capacity / 3, 0..=capacity + 1];
    vec((gap, cost), 1..60).prop_map(move |requests| {
        let timed = requests.into_iter().scan(START, |now, (gap, cost)| {
            *now += gap;
            Some((*now, cost))
        });
        (quota, timed.collect())
    })
}

fn fresh(quota: Quota) -> Counter {
    Counter { quota, state: State::fresh(&quota, START), log: Log::default() }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn a_request_passes_exactly_when_the_definition_says(
        (quota, requests) in quotas().prop_flat_map(traffic),
    ) {
        let (mut counter, mut admitted) = (fresh(quota), Vec::new());
        let scaled = |units: u64| u128::from(units) * u128::from(quota.period().micros());
        for (now, cost) in requests {
            let before = defined_use(&quota, &admitted, now);
            let fits = before + scaled(cost.max(1)) <= scaled(quota.capacity());
            let reading = counter.check(cost, now);
            prop_assert!(fits || !reading.admitted, "too much was admitted");
            prop_assert!(!fits || reading.admitted, "too little was admitted");
            if fits {
                admitted.push((now, cost));
            }
            let left = scaled(quota.capacity()) - defined_use(&quota, &admitted, now);
            prop_assert_eq!(u128::from(reading.remaining()), left / scaled(1));
            if fits && quota.algorithm() == Algorithm::LeakyBucket {
                let delay = before.div_ceil(quota.count().into());
                prop_assert_eq!(reading.delay(), delay.try_into().unwrap_or(Micros::MAX));
            }
        }
    }

    #[test]
    fn every_wait_is_the_shortest((quota, requests) in quotas().prop_flat_map(traffic)) {
        let mut counter = fresh(quota);
        for (now, cost) in requests {
            let reading = counter.check(cost, now);
            let retry = reading.retry_after().filter(|_| !reading.admitted);
            prop_assert_eq!(reading.retry_after().is_none(), cost > quota.capacity());
            let waits = [
                (retry.unwrap_or(0), cost),
                (reading.reset_after(), quota.capacity()),
                (reading.more_after(), reading.remaining() + 1),
            ];
            for (wait, cost) in waits.into_iter().filter(|(wait, _)| (1..1 << 60).contains(wait)) {
                prop_assert!(!counter.clone().read(cost, now + wait - 1).admitted);
                prop_assert!(counter.clone().read(cost, now + wait).admitted);
            }
        }
    }
}

#[test]
fn limits_are_read_as_people_write_them() {
    for (written, meant) in [
        ("60/min", "60/min"),
        (" 60 / Minute ", "60/min"),
        ("60 PER 60 seconds", "60/min"),
        ("5 requests every 15m", "5/15min"),
        ("10r/s", "10/s"),
        ("1,000,000/24h", "1000000/day"),
        ("10_000/hr", "10000/h"),
        ("3/2wks", "3/2week"),
        ("9000/Month", "9000/month"),
        ("1/250ms", "1/250ms"),
    ] {
        assert_eq!(Quota::parse(Algorithm::FixedWindow, written).unwrap().to_string(), meant);
    }
    for (written, cause) in [
        ("60", "COUNT/PERIOD"),
        ("/min", "COUNT/PERIOD"),
        ("1.5/s", "whole number"),
        ("1,5/s", "whole number"),
        ("0,500/s", "whole number"),
        ("-1/s", "whole number"),
        ("60/fortnight", "not a period"),
        ("60/1.5h", "not a period"),
        ("60/15", "not a period"),
        ("60/0s", "between 1 ms and 366 days"),
        ("1/13months", "between 1 ms and 366 days"),
        ("99999999999999999999999/s", "at most"),
    ] {
        let message = written.parse::<Quota>().unwrap_err().to_string();
        assert!(message.contains(cause), "{written}: {message}");
    }
}
