//! The daemon's status as Prometheus takes it.

use std::sync::atomic::AtomicU64;

use almacl::share::status::Status;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

type Labels = Vec<(&'static str, String)>;

fn register<M: Default>(registry: &mut Registry, (name, help): (&str, &str)) -> Family<Labels, M>
where
    Family<Labels, M>: Metric,
{
    let family = Family::default();
    registry.register(name, help, family.clone());
    family
}

pub fn render(status: &Status) -> String {
    let mut registry = Registry::with_prefix("almacl");
    let [clients, queued, is_lost, regions, board_bytes, user_bytes, celsius, watts] = [
        ("clients", "Sessions"),
        ("queued_commands", "Commands that have not ended"),
        ("board_lost", "Whether the board is lost"),
        ("regions", "Regions, by state"),
        ("board_memory_bytes", "Buffers that are in board memory"),
        ("user_memory_bytes", "What counts against a user's quota"),
        ("temperature_celsius", "The die's temperature"),
        ("power_watts", "The card's power"),
    ]
    .map(|about| register::<Gauge<f64, AtomicU64>>(&mut registry, about));
    let [commands, loads, incidents, seconds, cut_off] = [
        ("commands", "Commands that have ended"),
        ("loads", "Reconfigurations"),
        ("incidents", "Faults and what was done about them, by kind"),
        ("user_region_seconds", "Time for which a user's launches have held regions"),
        ("clients_cut_off", "Sessions that were ended for breaking the protocol"),
    ]
    .map(|about| register::<Counter<f64, AtomicU64>>(&mut registry, about));

    cut_off.get_or_create(&Vec::new()).inc_by(status.clients_cut_off as f64);
    for (index, board) in status.boards.iter().enumerate() {
        let own = vec![("board", index.to_string())];
        // The encoder leaves a value's quotes as they are.
        let with = |name, value: &str| {
            [own.clone(), vec![(name, value.replace(['"', '\\', '\n'], "_"))]].concat()
        };
        clients
            .get_or_create(&own)
            .set(status.clients.iter().filter(|client| client.board == index).count() as f64);
        for (family, value) in [(&celsius, board.celsius), (&watts, board.watts)] {
            value.map(|value| family.get_or_create(&own).set(value));
        }
        for user in &board.users {
            user_bytes.get_or_create(&with("user", &user.name)).set(user.bytes as f64);
            seconds.get_or_create(&with("user", &user.name)).inc_by(user.seconds);
        }
        let Some(state) = &board.state else { continue };
        for (family, value) in [
            (&queued, state.queued as u64),
            (&is_lost, state.is_lost.into()),
            (&board_bytes, state.bytes_on_board),
        ] {
            family.get_or_create(&own).set(value as f64);
        }
        commands.get_or_create(&own).inc_by(state.ended as f64);
        loads.get_or_create(&own).inc_by(state.loads as f64);
        for region in &state.regions {
            regions.get_or_create(&with("state", &region.state)).inc();
        }
        for (kind, &count) in &state.incidents {
            incidents.get_or_create(&with("kind", kind)).inc_by(count as f64);
        }
    }
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("a string takes any text");
    page
}
