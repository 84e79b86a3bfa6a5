//! Counts for Prometheus. No label holds anything that a client can choose freely.

use std::time::Duration;

use axum::http::{Method, StatusCode};
use prometheus_client::{
    encoding::{EncodeLabelSet, text::encode},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use crate::table::Census;

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS"];

pub struct Metrics {
    registry: Registry,
    requests: Family<Answered, Counter>,
    durations: Family<Route, Histogram>,
    sandboxes: Gauge,
    running: Gauge,
    commands: Gauge,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Answered {
    method: &'static str,
    route: String,
    status: u16,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Route {
    route: String,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("sandbar");
        let requests = Family::default();
        registry.register("requests", "Requests answered", requests.clone());
        let durations: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10)));
        let help = "Time until the answer began";
        registry.register_with_unit("request_duration", help, Unit::Seconds, durations.clone());
        let [sandboxes, running, commands] = [
            ("sandboxes", "Sandboxes, running or stopped"),
            ("sandboxes_running", "Sandboxes that run"),
            ("commands_running", "Commands and jobs that run"),
        ]
        .map(|(name, help)| {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            gauge
        });
        Self { registry, requests, durations, sandboxes, running, commands }
    }

    pub fn count(&self, method: &Method, route: &str, status: StatusCode, took: Duration) {
        let method = METHODS.into_iter().find(|known| *known == method).unwrap_or("other");
        let answered = Answered { method, route: route.into(), status: status.as_u16() };
        self.requests.get_or_create(&answered).inc();
        self.durations.get_or_create(&Route { route: answered.route }).observe(took.as_secs_f64());
    }

    /// All of them, as OpenMetrics text.
    pub fn text(&self, census: &Census) -> String {
        self.sandboxes.set(census.sandboxes as i64);
        self.running.set(census.running as i64);
        self.commands.set(census.commands as i64);
        let mut text = String::new();
        let _ = encode(&mut text, &self.registry);
        text
    }
}
