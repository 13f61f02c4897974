//! The daemon's status in the form that Prometheus reads.

use std::sync::atomic::AtomicU64;

use almacl_protocol::status::{BoardStatus, Status};
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
type Counters = Family<Labels, Counter<f64, AtomicU64>>;

/// The metrics that each board has.
struct BoardMetrics {
    clients: Gauges,
    queued: Gauges,
    is_lost: Gauges,
    regions: Gauges,
    board_bytes: Gauges,
    user_bytes: Gauges,
    celsius: Gauges,
    watts: Gauges,
    commands: Counters,
    loads: Counters,
    incidents: Counters,
    user_seconds: Counters,
}

pub(crate) fn render(status: &Status) -> String {
    let mut registry = Registry::with_prefix("almacl");
    let metrics = BoardMetrics::register(&mut registry);
    for (index, board) in status.boards.iter().enumerate() {
        let clients = status.clients.iter().filter(|client| client.board == index).count();
        metrics.record(index, board, clients);
    }
    let cut_off: Counters =
        add(&mut registry, "clients_cut_off", "Sessions that were ended for breaking the protocol");
    cut_off.get_or_create(&Vec::new()).inc_by(status.clients_cut_off as f64);
    let reload_failed: Gauges =
        add(&mut registry, "reload_failed", "Whether the settings or a database could not be read");
    reload_failed.get_or_create(&Vec::new()).set(status.reload_error.is_some().into());
    let builds: Gauges = add(&mut registry, "builds", "Builds that users have asked for, by state");
    for (state, is_running) in [("waiting", false), ("running", true)] {
        let count = status.builds.iter().filter(|it| it.seconds.is_some() == is_running).count();
        builds.get_or_create(&vec![("state", state.to_owned())]).set(count as f64);
    }

    let mut page = String::new();
    text::encode(&mut page, &registry).expect("a string takes any text");
    page
}

fn add<M: Metric + Default + Clone>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl BoardMetrics {
    fn register(registry: &mut Registry) -> Self {
        Self {
            clients: add(registry, "clients", "Sessions"),
            queued: add(registry, "queued_commands", "Commands that have not ended"),
            is_lost: add(registry, "board_lost", "Whether the board is lost"),
            regions: add(registry, "regions", "Regions, by state"),
            board_bytes: add(registry, "board_memory_bytes", "Buffers that are in board memory"),
            user_bytes: add(registry, "user_memory_bytes", "What counts against a user's quota"),
            celsius: add(registry, "temperature_celsius", "The die's temperature"),
            watts: add(registry, "power_watts", "The card's power"),
            commands: add(registry, "commands", "Commands that have ended"),
            loads: add(registry, "loads", "Reconfigurations"),
            incidents: add(registry, "incidents", "Faults and what was done about them, by kind"),
            user_seconds: add(
                registry,
                "user_region_seconds",
                "Time for which a user's launches have held regions",
            ),
        }
    }

    fn record(&self, index: usize, board: &BoardStatus, clients: usize) {
        let labels = vec![("board", index.to_string())];
        // The encoder does not escape a label's value.
        let labels_with = |name, value: &str| {
            [labels.clone(), vec![(name, value.replace(['"', '\\', '\n'], "_"))]].concat()
        };
        self.clients.get_or_create(&labels).set(clients as f64);
        if let Some(celsius) = board.celsius {
            self.celsius.get_or_create(&labels).set(celsius);
        }
        if let Some(watts) = board.watts {
            self.watts.get_or_create(&labels).set(watts);
        }
        for user in &board.users {
            let labels = labels_with("user", &user.name);
            self.user_bytes.get_or_create(&labels).set(user.bytes as f64);
            self.user_seconds.get_or_create(&labels).inc_by(user.seconds);
        }
        let Some(state) = &board.state else { return };
        self.queued.get_or_create(&labels).set(state.queued as f64);
        self.is_lost.get_or_create(&labels).set(state.is_lost.into());
        self.board_bytes.get_or_create(&labels).set(state.bytes_on_board as f64);
        self.commands.get_or_create(&labels).inc_by(state.ended as f64);
        self.loads.get_or_create(&labels).inc_by(state.loads as f64);
        for region in &state.regions {
            self.regions.get_or_create(&labels_with("state", &region.state)).inc();
        }
        for (kind, &count) in &state.incidents {
            self.incidents.get_or_create(&labels_with("kind", kind)).inc_by(count as f64);
        }
    }
}
