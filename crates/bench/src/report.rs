//! Taking turns, and the table of results.

/// Runs of each contender. The median counts.
const ROUNDS: usize = 5;

/// Measures each contender in turn, over and over, so that the machine's drift hits all alike.
pub(crate) fn alternate<const N: usize>(mut contenders: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    let mut samples = [(); N].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        for (measure, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.push(measure());
        }
    }
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[ROUNDS / 2]
    })
}

/// What a row aims for. In every row, less is better.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    None,
    /// The peer takes at least this many times as much.
    Faster(f64),
    /// Sluicegate takes at most this many times what the peer does.
    Within(f64),
    /// Sluicegate takes at most this much.
    AtMost(f64),
}

pub(crate) fn heading() {
    println!("| Work | Sluicegate | Beside | Ratio | Target | Met |");
    println!("| --- | --- | --- | --- | --- | --- |");
}

/// Prints one result. The ratio is the peer's figure over ours, so above 1 Sluicegate is ahead.
pub(crate) fn row(work: &str, unit: &str, ours: f64, peer: Option<(&str, f64)>, target: Target) {
    let ratio = peer.map_or(f64::NAN, |(_, theirs)| theirs / ours);
    let (goal, met) = match target {
        Target::None => (String::new(), None),
        Target::Faster(times) => (format!("{times}"), Some(ratio >= times)),
        Target::Within(times) => (format!("{:.2}", 1.0 / times), Some(ratio >= 1.0 / times)),
        Target::AtMost(most) => (format!("≤ {most} {unit}"), Some(ours <= most)),
    };
    let met = met.map_or("", |met| if met { "yes" } else { "no" });
    let (peer, ratio) = peer
        .map(|(name, theirs)| (format!("{name}: {} {unit}", figure(theirs)), format!("{ratio:.2}")))
        .unwrap_or_default();
    println!("| {work} | {} {unit} | {peer} | {ratio} | {goal} | {met} |", figure(ours));
}

fn figure(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

/// `10k` or `1M`.
pub(crate) fn short(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{}k", count / 1_000),
        _ => format!("{}M", count / 1_000_000),
    }
}
