//! What a replay found. `--json` is these types as they stand.

mod chart;
mod document;
mod html;
mod terminal;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use sluicegate::Mode;
use sluicegate::Quota;

pub(super) use self::{document::Document, html::Page, terminal::Text};
use super::{batch::Time, skipped::SkippedLine};

/// The upper ends of the bands that peaks are counted in, in percent of the client's limit.
pub(super) const BANDS: [u64; 10] = [1, 5, 10, 25, 50, 75, 100, 150, 200, 500];

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) requests: u64,
    pub(super) allowed: u64,
    pub(super) denied: u64,
    pub(super) skipped: u64,
    pub(super) out_of_order: u64,
    pub(super) evictions: u64,
    pub(super) from: Moment,
    pub(super) to: Moment,
    pub(super) rules: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) baseline: Option<Baseline>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) algorithms: Vec<UnderAlgorithm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) suggestion: Option<Suggestion>,
    pub(super) timeline: Timeline,
    pub(super) skipped_lines: Vec<SkippedLine>,
}

#[derive(Serialize)]
pub(super) struct Rule {
    pub(super) name: &'static str,
    pub(super) mode: Mode,
    pub(super) algorithm: Option<&'static str>,
    pub(super) limit: String,
    pub(super) requests: u64,
    pub(super) refused: u64,
    pub(super) delayed: u64,
    pub(super) clients: u64,
    pub(super) clients_refused: u64,
    pub(super) missing_key: u64,
    /// The attributes that it needs and that no line has.
    pub(super) lacks: Vec<String>,
    pub(super) worst: Vec<Offender>,
    pub(super) peaks: Peaks,
    pub(super) timeline: Timeline,
}

/// A [`Rule`] in a comparison.
#[derive(Serialize)]
pub(super) struct Brief {
    name: &'static str,
    limit: String,
    refused: u64,
    delayed: u64,
    clients_refused: u64,
    lacks: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Offender {
    pub(super) client: String,
    pub(super) requests: u64,
    pub(super) refused: u64,
    pub(super) first_refused: Moment,
    pub(super) last_refused: Moment,
    pub(super) peak: u64,
    pub(super) peak_at: Option<Moment>,
}

/// The spread of the most units that each client asked for in one period.
#[derive(Serialize)]
pub(super) struct Peaks {
    median: u64,
    p99: u64,
    max: u64,
    bands: Vec<Band>,
    /// How many clients had each peak.
    #[serde(skip)]
    clients: BTreeMap<u64, u64>,
    #[serde(skip)]
    quota: Option<Quota>,
}

#[derive(Serialize)]
struct Band {
    up_to_percent: Option<u64>,
    clients: u64,
}

#[derive(Serialize)]
pub(super) struct Timeline {
    pub(super) start: Moment,
    pub(super) step_seconds: u64,
    pub(super) requests: Vec<u64>,
    pub(super) refused: Vec<u64>,
}

#[derive(Serialize)]
pub(super) struct Baseline {
    pub(super) allowed: u64,
    pub(super) denied: u64,
    pub(super) newly_refused: u64,
    pub(super) newly_allowed: u64,
    pub(super) by_rule: Vec<NewlyRefused>,
    pub(super) rules: Vec<Brief>,
}

/// What one rule refuses that the baseline allowed.
#[derive(Serialize)]
pub(super) struct NewlyRefused {
    pub(super) rule: &'static str,
    pub(super) requests: u64,
    pub(super) clients: u64,
    pub(super) clients_never_refused_before: u64,
    pub(super) worst: Vec<Offender>,
}

#[derive(Serialize)]
pub(super) struct UnderAlgorithm {
    pub(super) algorithm: &'static str,
    pub(super) allowed: u64,
    pub(super) denied: u64,
    pub(super) rules: Vec<Brief>,
}

#[derive(Serialize)]
pub(super) struct Suggestion {
    pub(super) rule: &'static str,
    pub(super) untouched_percent: f64,
    pub(super) limit: Option<String>,
    pub(super) count: Option<u64>,
    pub(super) clients: u64,
    pub(super) clients_refused: Option<u64>,
    pub(super) lacks: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Moment(pub(super) Time);

impl Moment {
    fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0 as i64).unwrap_or_default()
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_str(&self.timestamp())
    }
}

impl From<Rule> for Brief {
    fn from(rule: Rule) -> Self {
        let Rule { name, limit, refused, delayed, clients_refused, lacks, .. } = rule;
        Self { name, limit, refused, delayed, clients_refused, lacks }
    }
}

impl Peaks {
    /// `bands` has one more count than [`BANDS`], for the peaks above them all.
    pub(super) fn new(
        clients: BTreeMap<u64, u64>,
        bands: [u64; BANDS.len() + 1],
        quota: Option<Quota>,
    ) -> Self {
        let band =
            |(index, clients)| Band { up_to_percent: BANDS.get::<usize>(index).copied(), clients };
        let bands = bands.into_iter().enumerate().map(band).collect();
        let all: u64 = clients.values().sum();
        let peaks = Self { median: 0, p99: 0, max: 0, bands, clients, quota };
        let [median, p99, max] = [all / 2, all / 100, 0].map(|few| peaks.exceeded_by_at_most(few));
        Self { median, p99, max, ..peaks }
    }

    /// The lowest peak that no more than so many clients went over.
    pub(super) fn exceeded_by_at_most(&self, few: u64) -> u64 {
        let mut so_far = 0;
        let mut from_the_top = self.clients.iter().rev();
        let reached = from_the_top.find(|&(_, clients)| {
            so_far += clients;
            so_far > few
        });
        reached.map_or(0, |(&peak, _)| peak)
    }
}
