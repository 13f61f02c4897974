//! Counters for Prometheus.

use std::fmt;
use std::time::SystemTime;

use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::index::RootIndex;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    kind: &'static str,
    status: u16,
}

#[derive(Default)]
pub(super) struct Metrics {
    requests: Family<Outcome, Counter>,
    bytes: Counter,
}

impl Metrics {
    pub(super) fn count(&self, kind: &'static str, response: &Response, has_body: bool) {
        self.requests.get_or_create(&Outcome { kind, status: response.status().as_u16() }).inc();
        let length = response
            .headers()
            .get(CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse().ok());
        self.bytes.inc_by(length.filter(|_| has_body).unwrap_or(0));
    }

    pub(super) fn render(&self, root: Option<&RootIndex>) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("almacl_db");
        registry.register("requests", "Requests answered", self.requests.clone());
        registry.register(
            "served_bytes",
            "Bytes of the database's files that answers offered",
            self.bytes.clone(),
        );
        if let Some(root) = root {
            registry.register(
                "index_sequence",
                "The index's sequence number",
                gauge(root.sequence),
            );
            let expiry = gauge(root.expires);
            registry.register("index_expiry_timestamp_seconds", "When the index expires", expiry);
            let publishers = Family::<[(&str, String); 1], Gauge>::default();
            for delegation in &root.delegations {
                let expires =
                    delegation.expiry().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
                let label = [("publisher", delegation.name.clone())];
                publishers.get_or_create(&label).set(expires.as_secs().cast_signed());
            }
            let help = "When a publisher's key or its index expires";
            registry.register("publisher_expiry_timestamp_seconds", help, publishers);
        }
        let mut page = String::new();
        text::encode(&mut page, &registry).map(|()| page)
    }
}

fn gauge(value: u64) -> Gauge<i64> {
    let gauge = Gauge::default();
    gauge.set(value.try_into().unwrap_or(i64::MAX));
    gauge
}
