//! The cache is shared, may be damaged in any way, and is never trusted.

use std::fs;
use std::path::PathBuf;

use crate::support::database::{ADD, MUL, Site, adder, bulky, use_adder};
use crate::support::host::Context;
use crate::support::lab::{COMMAND, Lab, Process};
use crate::support::server::Reply;
use crate::support::{assert_mentions, eventually};

const CACHE: &str = ".cache/almacl/v1";

#[test]
fn a_warm_cache_works_without_the_server() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    lab.run_quietly("works");
    // The lab gives up on a program long before this timeout, so the program cannot have waited for it.
    lab.write(".config/almacl/config.toml", "db-timeout-ms = 3600000");
    for reply in [Reply::Honest, Reply::Silent, Reply::Stall(10), Reply::Cut(0), Reply::Status(500)]
    {
        site.server.behave(move |_| reply);
        lab.run_quietly("works");
        assert_eq!((site.server.requests_for(".zst").len(), lab.traced("fetch").len()), (0, 0));
    }
}

#[test]
fn sixteen_processes_share_one_download_even_if_the_first_is_killed() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    let file = site.last_bitstream();
    lab.unset("ALMACL_TRACE").write(".config/almacl/config.toml", "db-timeout-ms = 60000");
    site.server.behave_for(&file, |request| {
        if request.repeat == 0 { Reply::Stall(5000) } else { Reply::Honest }
    });
    let victim = lab.start("works");
    let partial = lab.path(CACHE).join(file.replace("blobs", "partial"));
    eventually("the stall", || fs::metadata(&partial).is_ok_and(|partial| partial.len() == 5000));
    let others: Vec<_> = (0..15).map(|_| lab.start("works")).collect();
    eventually("the others", || site.server.requests_for("index.json").len() == 16);
    drop(victim);
    others.into_iter().for_each(|other| assert_eq!(other.wait().succeeds().stderr, ""));
    let starts: Vec<_> =
        site.server.requests_for(&file).iter().map(|request| request.range_start).collect();
    assert_eq!(starts, [None, Some(5000)]);
}

#[test]
fn whatever_is_damaged_is_fetched_again() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    lab.run_quietly("works");
    let damages: [fn(&mut Vec<u8>); 3] =
        [|file| file.truncate(file.len() / 2), |file| file[9] ^= 1, |file| file.push(b'x')];
    let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let index = list(lab.path(CACHE).join("indexes")).next().unwrap();
    let files = list(lab.path(CACHE).join("blobs")).chain(list(index.join("blobs")));
    let files: Vec<_> = files.chain([index.join("index.json")]).collect();
    assert_eq!(files.len(), 4);
    for (path, damage) in files.iter().flat_map(|path| damages.map(|damage| (path, damage))) {
        let sound = fs::read(path).unwrap();
        let mut damaged = sound.clone();
        damage(&mut damaged);
        fs::write(path, damaged).unwrap();
        lab.run_quietly("works");
        assert!(fs::read(path).unwrap() == sound, "{path:?}");
    }

    fs::write(lab.path(CACHE).join(site.last_bitstream()), "damaged").unwrap();
    site.server.behave(|_| Reply::Status(404));
    lab.run("fails");
    assert_eq!(lab.traced("load").len(), 0);
}

#[test]
fn a_full_or_unusable_cache_costs_only_a_warning() {
    let mut lab = Lab::with_program(|step| {
        if step == "full" {
            ok!(libc::setrlimit(
                libc::RLIMIT_FSIZE,
                &libc::rlimit { rlim_cur: 100_000, rlim_max: 100_000 }
            ));
        }
        use_adder("works");
    });
    let site = Site::new(&mut lab, vec![adder()]);
    assert_mentions(&lab.run("full"), &["File too large", "without the cache"]);
    assert!(!lab.path(CACHE).join(site.last_bitstream()).exists());
    lab.run_quietly("");
    assert_mentions(
        &lab.set("ALMACL_CACHE", lab.write("a file", "")).run(""),
        &["a file", "without the cache"],
    );
}

/// The bitstreams that `almacl cache list` shows, least recently used first.
fn cached(lab: &Lab) -> Vec<String> {
    let files: Vec<serde_json::Value> =
        serde_json::from_str(&lab.typed("cache list --json").succeeds().stdout).unwrap();
    let labels = files
        .iter()
        .map(|file| file["image"].as_str().unwrap().split(' ').next().unwrap().to_owned());
    labels.filter(|label| label != "firmware").collect()
}

#[test]
fn the_cap_evicts_the_least_recently_used_image() {
    let mut lab = Lab::with_program(|kernel| {
        let (context, queue) = Context::with_queue();
        let buffer = context.zeros(4);
        queue.launch(&context.kernel(kernel, &[&buffer; 3]), &[1], &[]).wait().unwrap();
    });
    let wide = ("pocl.add.i32", 1);
    let site = Site::new(&mut lab, vec![bulky("a", ADD), bulky("b", MUL), bulky("c", wide)]);
    lab.set("ALMACL_CACHE_SIZE", "700kB");
    [ADD.0, MUL.0, ADD.0, wide.0].into_iter().for_each(|kernel| lab.run_quietly(kernel));
    assert_eq!(cached(&lab), ["a", "c"]);
    assert_mentions(&lab.typed("cache clean --keep 400kB").succeeds().stdout, &["Deleted 2 files"]);
    assert_eq!(cached(&lab), ["c"]);

    // An image that is larger than the whole cache still runs.
    lab.set("ALMACL_CACHE_SIZE", "1kB").run_quietly(MUL.0);
    assert_eq!(cached(&lab), [""; 0]);
    // Cleaning does not make a machine forget how new an index it has seen.
    let old = fs::read(site.folder.join("index.json")).unwrap();
    site.publish(vec![]);
    lab.typed("doctor").succeeds();
    lab.write("db/index.json", old);
    lab.typed("cache clean").succeeds();
    assert_mentions(&lab.typed("cache list").succeeds().stdout, &["holds 0 files"]);
    assert_mentions(&lab.typed("doctor").fails(), &["older than one seen before"]);
}

#[test]
fn what_is_prefetched_runs_without_the_server() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder(), bulky("multiplier", MUL)]);
    assert_mentions(
        &lab.typed("cache prefetch pocl.copy.i8").fails(),
        &["has no image of pocl.copy.i8"],
    );
    assert_mentions(
        &lab.typed("cache prefetch pocl_add_i8").succeeds().stdout,
        &["Downloaded 2 files"],
    );
    assert_mentions(
        &lab.set("ALMACL_CACHE_SIZE", "400kB").typed("cache prefetch").fails(),
        &["but the cache holds"],
    );
    assert_eq!(cached(&lab), ["adder"]);

    // `script` lends the command a terminal, which is where it draws its bar.
    let line = format!("'{}' cache prefetch", COMMAND);
    let mut on_terminal = lab.unset("ALMACL_CACHE_SIZE").set("TERM", "xterm").command("script");
    let shown =
        Process::start(on_terminal.args(["-qec", &line, "/dev/null"])).wait().succeeds().stdout;
    assert_mentions(&shown, &["adder 1.0.0", "░", "Downloaded 2 files", "2 cached already"]);

    site.server.behave(|_| Reply::Status(503));
    lab.run_quietly("works");
    assert_mentions(&lab.typed("cache prefetch").fails(), &["503"]);
}
