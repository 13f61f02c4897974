//! Downloads resume, retry and end, whatever the server does.

use std::fs;

use crate::support::assert_mentions;
use crate::support::database::{Site, adder, use_adder};
use crate::support::lab::{CONFIG, Lab};
use crate::support::server::{Reply, Request};

/// Runs the program on a cold cache, and returns its log and where each request for the image began.
fn download(
    lab: &mut Lab,
    step: &str,
    behaviour: impl Fn(&Request) -> Reply + Send + 'static,
) -> (String, Vec<usize>) {
    let _ = [".cache", "db"].map(|folder| fs::remove_dir_all(lab.path(folder)));
    let site = Site::new(lab, vec![adder()]);
    let file = site.last_bitstream();
    site.server.behave_for(&file, behaviour);
    let log = lab.run(step);
    let cached = fs::read(lab.path(".cache/almacl/v1").join(&file)).ok();
    assert!(
        cached == fs::read(site.folder.join(&file)).ok().filter(|_| step == "works"),
        "only whole files are kept"
    );
    (
        log,
        site.server
            .requests_for(&file)
            .iter()
            .map(|request| request.range_start.unwrap_or(0))
            .collect(),
    )
}

fn first(reply: Reply, then: Reply) -> impl Fn(&Request) -> Reply {
    move |request| if request.repeat == 0 { reply } else { then }
}

#[test]
fn a_cut_or_stalled_download_resumes() {
    let mut lab = Lab::with_program(use_adder);
    assert_eq!(
        download(&mut lab, "works", |_| Reply::Cut(70_000)),
        (String::new(), vec![0, 70_000, 140_000, 210_000, 280_000])
    );
    lab.write(CONFIG, "db-timeout-ms = 1500");
    assert_eq!(download(&mut lab, "works", first(Reply::Stall(1000), Reply::Honest)).1, [0, 1000]);
}

#[test]
fn a_download_restarts_when_it_cannot_resume() {
    let mut lab = Lab::with_program(use_adder);
    assert_eq!(download(&mut lab, "works", first(Reply::Cut(1000), Reply::WholeFile)).1, [0, 1000]);
    assert_eq!(download(&mut lab, "works", first(Reply::OneByteChanged, Reply::Honest)).1, [0, 0]);
    assert_eq!(download(&mut lab, "works", first(Reply::Status(503), Reply::Honest)).1, [0, 0]);
    let changed_on_resuming =
        |request: &Request| [Reply::Cut(9), Reply::OneByteChanged, Reply::Honest][request.repeat];
    assert_eq!(download(&mut lab, "works", changed_on_resuming).1, [0, 9, 0]);
}

#[test]
fn a_hopeless_download_ends_with_its_cause() {
    let mut lab = Lab::with_program(use_adder);
    lab.write(CONFIG, "db-timeout-ms = 1000");
    for (reply, requests, words) in [
        (Reply::Status(404), 1, "404 Not Found"),
        (Reply::Status(500), 3, "500 Internal Server Error"),
        (Reply::Endless, 3, "expected SHA-256"),
        (Reply::Silent, 3, "timed out"),
    ] {
        let (log, starts) = download(&mut lab, "fails", move |_| reply);
        assert_mentions(&log, &["cannot fetch image adder", words]);
        assert_eq!(starts.len(), requests, "{words}");
    }
}

#[test]
fn the_proxy_variables_are_honoured() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    // A proxy gets whole URLs, which the test's server takes too.
    let is_proxied = |request: &Request| request.target.starts_with("http://");
    lab.set("http_proxy", site.server.url()).run_quietly("works");
    assert_eq!(site.server.requests_for("").iter().map(is_proxied).collect::<Vec<_>>(), [true; 4]);
    site.server.behave(|_| Reply::Honest);
    lab.set("ALMACL_CACHE", lab.path("cold")).set("no_proxy", "127.0.0.1").run_quietly("works");
    assert_eq!(site.server.requests_for("").iter().map(is_proxied).collect::<Vec<_>>(), [false; 4]);
}
