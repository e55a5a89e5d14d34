use std::{fs, path::Path, time::SystemTime};

use serde_json::Value;
use sluicegate::{Attributes, Limiter, Rules, Store};
use testkit::Redis;

use crate::support::{Setting, in_memory, on_redis};

#[tokio::test]
async fn the_memory_store_agrees_with_every_vector() {
    check_all(async || in_memory()).await;
}

#[tokio::test]
async fn redis_agrees_with_every_vector() {
    let redis = Redis::start();
    check_all(async || {
        redis.query::<()>("FLUSHALL");
        on_redis(&redis).await
    })
    .await;
}

async fn check_all<S: Store>(fresh: impl AsyncFn() -> Setting<S>) {
    let entries =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors")).unwrap();
    let folders: Vec<_> =
        entries.map(|entry| entry.unwrap().path()).filter(|p| p.is_dir()).collect();
    assert!(folders.len() >= 23);
    for folder in folders {
        check(&folder, fresh().await).await;
    }
}

async fn check(folder: &Path, Setting { store, clock }: Setting<impl Store>) {
    let lines = |name| -> Vec<Value> {
        let text = fs::read_to_string(folder.join(name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let (events, decisions) = (lines("events.jsonl"), lines("expected.jsonl"));
    assert_eq!(events.len(), decisions.len());
    let limiter = Limiter::with_store(Rules::load(folder.join("rules.yaml")).unwrap(), store);
    for ((event, expected), line) in events.iter().zip(decisions).zip(1..) {
        let time: jiff::Timestamp = event["time"].as_str().unwrap().parse().unwrap();
        clock.set(SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs());
        let given = event["attributes"].as_object().unwrap().iter();
        let attributes: Attributes = given.map(|(k, v)| (k.clone(), v.as_str().unwrap())).collect();
        let cost = event["cost"].as_u64().unwrap();
        let decision = limiter.check_async(attributes, cost).unwrap().await;

        let near =
            |time: Option<std::time::Duration>, field: &str| match (time, expected[field].as_u64())
            {
                (Some(time), Some(ms)) => time.as_micros().div_ceil(1000).abs_diff(ms.into()) <= 1,
                (time, ms) => time.is_none() && ms.is_none(),
            };
        assert!(
            decision.allowed() == expected["allowed"]
                && decision.remaining() == expected["remaining"].as_u64()
                && near(decision.retry_after(), "retry_after_ms")
                && near(Some(decision.delay()), "delay_ms")
                && !decision.degraded(),
            "{}, line {line}: expected {expected}, got {decision:?}",
            folder.display()
        );
    }
}
