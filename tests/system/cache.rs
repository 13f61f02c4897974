//! The cache is shared, may be damaged in any way, and is never trusted.

use std::fs;

use crate::support::database::{Site, adder, use_adder};
use crate::support::lab::Lab;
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
    let partial = lab.path(CACHE).join(file.replace("blobs", "partial").replace(".zst", ""));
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
    let files = ["blobs", "indexes"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(lab.path(CACHE).join(folder)).unwrap());
    let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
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
