//! How fast the store has been, and so how long a batch would take to publish.

use std::time::Duration;

use crate::limits::MIB;

/// Until the store has been seen under load.
const ASSUMED_OBJECTS_PER_MS: f64 = 1.0;
const ASSUMED_BYTES_PER_MS: f64 = 50_000.0;
/// A slower answer to a small request tells of an outage, and not of the store's pace.
const SLOWEST_MS: f64 = 2_000.0;
/// The topic check, the entry, the last object, the release and the commit follow one another.
const ROUND_TRIPS: f64 = 5.0;
const MARGIN: f64 = 1.25;

/// What is still to be published.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    pub objects: usize,
    /// Before compression, for rows that are not encoded yet.
    pub bytes: usize,
}

impl std::ops::Add for Backlog {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { objects: self.objects + other.objects, bytes: self.bytes + other.bytes }
    }
}

pub(super) struct Pace {
    most_requests: usize,
    latency_ms: Mean,
    ms_per_object: Mean,
    ms_per_byte: Mean,
}

impl Pace {
    pub fn new(most_requests: usize) -> Self {
        Self { most_requests, latency_ms: Mean(None), ms_per_object: Mean(None), ms_per_byte: Mean(None) }
    }

    /// A request with a body of `bytes` `took` that long, as one of `in_flight`. By Little's law that gives a rate.
    pub fn note(&mut self, bytes: usize, took: Duration, in_flight: Backlog) {
        let took_ms = took.as_millis() as f64;
        if bytes >= MIB {
            return self.ms_per_byte.note(took_ms / in_flight.bytes as f64);
        }
        self.latency_ms.note(took_ms.min(SLOWEST_MS));
        if in_flight.objects * 2 >= self.most_requests {
            self.ms_per_object.note(took_ms.min(SLOWEST_MS) / in_flight.objects as f64);
        }
    }

    pub fn estimate(&self, backlog: Backlog) -> Duration {
        let latency_ms = self.latency_ms.0.unwrap_or(0.0);
        let ms_per_object =
            self.ms_per_object.0.unwrap_or(1.0 / ASSUMED_OBJECTS_PER_MS).max(latency_ms / self.most_requests as f64);
        let ms_per_byte = self.ms_per_byte.0.unwrap_or(1.0 / ASSUMED_BYTES_PER_MS);
        let sending_ms = (backlog.objects as f64 * ms_per_object).max(backlog.bytes as f64 * ms_per_byte);
        Duration::from_millis(((ROUND_TRIPS * latency_ms + sending_ms) * MARGIN) as u64)
    }
}

/// Of about the last sixteen values.
struct Mean(Option<f64>);

impl Mean {
    fn note(&mut self, value: f64) {
        self.0 = Some(self.0.map_or(value, |mean| mean + (value - mean) / 16.0));
    }
}
