//! The relay's statistics as Prometheus reads them. No label holds text from a client.

use lockstep_server::{CarrierStats, Handle, RefusalReason, RelayStats, ResultStats};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn render(server: &Handle, results: ResultStats) -> String {
    let stats = server.stats();
    let mut registry = Registry::with_prefix("lockstep");
    for (name, help, value) in [
        ("ready", "Whether the relay is not draining", server.is_ready().into()),
        (
            "overloaded",
            "Whether new sessions are refused for lack of time",
            stats.is_overloaded.into(),
        ),
        (
            "standby_ready",
            "Whether the standby answers, and has room",
            stats.is_standby_ready.into(),
        ),
        ("connections", "Connections", stats.connections),
        ("sessions", "Sessions", stats.sessions),
        ("transfers", "Snapshots and histories on their way", stats.transfers),
        ("results_waiting", "Results that the endpoint has yet to take", results.waiting),
        (
            "web_half_open",
            "Browsers' connections whose TLS or HTTP is not done",
            stats.web_half_open,
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
    for (name, help, value) in [
        ("datagrams_received", "Datagrams received, good or bad", stats.datagrams_received),
        ("datagrams_dropped", "Junk, forged and replayed datagrams", stats.datagrams_dropped),
        ("datagrams_sent", "Datagrams sent", stats.datagrams_sent),
        ("received_bytes", "Bytes of the datagrams received", stats.bytes_received),
        ("sent_bytes", "Bytes of the datagrams sent", stats.bytes_sent),
        ("handshakes", "Handshakes completed", stats.handshakes),
        ("matches_started", "Matches started", stats.matches_started),
        (
            "matches_recovered",
            "Matches taken up after a restart or a move",
            stats.matches_recovered,
        ),
        ("sessions_moved_in", "Sessions taken over from another relay", stats.sessions_moved_in),
        (
            "sessions_moved_out",
            "Sessions that another relay has taken over",
            stats.sessions_moved_out,
        ),
        ("matches_ended", "Matches that every player has left", stats.matches_ended),
        ("reconnects", "Seats taken back with a token", stats.reconnects),
        ("substituted_frames", "Inputs written for late players", stats.substituted_frames),
        ("desyncs", "Desyncs announced", stats.desyncs),
        ("snapshots", "Snapshots sent", stats.snapshots),
        ("replays_failed", "Replays cut short by a slow or failing disk", stats.replays_failed),
        ("results_posted", "Results that the endpoint has taken", results.posted),
        ("result_failures", "Attempts to post a result that have failed", results.failures),
        ("results_dropped", "Results given up at the queue's limit", results.dropped),
        ("web_connections_refused", "Browsers refused at a limit", stats.web_connections_refused),
        ("web_origins_refused", "Requests refused for their origin", stats.web_origins_refused),
        (
            "web_datagrams_stale",
            "Datagrams to browsers that were dropped from a queue",
            stats.web_datagrams_stale,
        ),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }

    // Every reason is listed from the start, even at 0. Otherwise Prometheus's `rate` would miss
    // its first refusal.
    let refusals = Family::<[(&str, &str); 1], Counter>::default();
    for reason in (0..=u8::MAX).filter_map(RefusalReason::from_code) {
        let count = stats.refusals.get(&reason).copied().unwrap_or(0);
        refusals.get_or_create(&[("reason", reason.name())]).inc_by(count);
    }
    registry.register("refusals", "Clients turned away", refusals);
    register_carriers(&stats, registry.sub_registry_with_prefix("carrier"));

    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    text
}

fn register_carriers(stats: &RelayStats, registry: &mut Registry) {
    let carriers = || stats.carriers.iter().map(|(it, stats)| ([("carrier", it.name())], stats));
    let connections = Family::<_, Gauge>::default();
    for (label, stats) in carriers() {
        connections.get_or_create(&label).set(stats.connections as i64);
    }
    registry.register("connections", "Connections, by carrier", connections);

    let mut count = |name, help, figure: fn(&CarrierStats) -> u64| {
        let family = Family::<_, Counter>::default();
        for (label, stats) in carriers() {
            family.get_or_create(&label).inc_by(figure(stats));
        }
        registry.register(name, help, family);
    };
    count("datagrams_received", "Datagrams received, by carrier", |it| it.datagrams_received);
    count("datagrams_sent", "Datagrams sent, by carrier", |it| it.datagrams_sent);
    count("received_bytes", "Bytes received, by carrier", |it| it.bytes_received);
    count("sent_bytes", "Bytes sent, by carrier", |it| it.bytes_sent);
}
