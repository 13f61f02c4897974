//! Shows what the driver did, from its trace.

use std::io::Write;

use anyhow::Result;
use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    trace_events: Vec<Event>,
}

/// Times are in microseconds.
#[derive(Deserialize)]
struct Event {
    name: String,
    cat: String,
    ts: f64,
    dur: f64,
    args: Details,
}

#[derive(Deserialize)]
struct Details {
    bytes: Option<u64>,
    region: Option<usize>,
    ran_on: Option<String>,
    what: Option<String>,
}

pub fn print(trace: &[u8], out: &mut impl Write) -> Result<()> {
    let mut events = serde_json::from_slice::<Trace>(trace)?.trace_events;
    events.sort_by(|a, b| a.ts.total_cmp(&b.ts));
    let first = events.first().map_or(0.0, |event| event.ts);
    writeln!(out, "{:>9} {:>9}  {:<9} {:<36} detail", "start ms", "took ms", "step", "what")?;
    for Event { name, cat, ts, dur, args } in &events {
        let detail = match (args.region, &args.ran_on, &args.what) {
            (Some(region), ..) => format!("region {region}"),
            (_, Some(place), _) => format!("on the {place}"),
            (.., Some(what)) => what.clone(),
            _ => ByteSize(args.bytes.unwrap_or(0)).to_string(),
        };
        writeln!(
            out,
            "{:>9.2} {:>9.2}  {cat:<9} {name:<36} {detail}",
            (ts - first) / 1e3,
            dur / 1e3
        )?;
    }
    Ok(())
}
