//! A daemon that follows its databases and its settings while programs use it.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::support::daemon::{
    Daemon, TLS_FILES, TOKEN, at, make_certificate, pause_at, signal, status,
};
use crate::support::database::{ADD, MUL, Site, image, release, use_adder};
use crate::support::host::*;
use crate::support::lab::{CONFIG, Lab};
use crate::support::server::Reply;
use crate::support::{assert_mentions, eventually};

const RELOADED: &str = "the settings have been read again";
const REFUSED: &str = "the old settings stay in force";
/// A config under which a silent server is waited for until the test has ended.
const PATIENT: &str = "db-timeout-ms = 600000";

/// Each word of the step is a point to pause at, after which a launch must work, or fail if it ends in `!`.
fn launch_after_each_point(step: &str) {
    let (context, queue) = Context::with_queue();
    assert_eq!(context.check_doubling(&queue), Ok(()));
    for point in step.split(' ') {
        pause_at(point);
        assert_eq!(context.check_doubling(&queue).is_err(), point.ends_with('!'), "{point}");
    }
}

/// The images that the daemon has loaded so far, in order.
fn loaded(lab: &Lab) -> Vec<String> {
    fs::copy(lab.path("daemon.json"), lab.path("trace.json")).unwrap();
    lab.loaded()
}

fn wait_for_log(daemon: &Daemon, words: &str) {
    eventually(words, || daemon.process.stderr_so_far().contains(words));
}

fn yank(lab: &Lab, database: &str, version: &str) {
    let line = format!("db yank {database} adder {version} --key {database}.key --shell virtual");
    lab.typed(&line).succeeds();
}

#[test]
fn a_running_program_gets_new_versions_and_no_launch_on_a_yanked_one() {
    let mut lab = Lab::with_program(launch_after_each_point);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    let daemon = Daemon::start(&mut lab, "--refresh 100ms");
    let program = lab.unset("ALMACL_TRACE").start("unchanged published yanked all-yanked!");
    at(&lab, "unchanged", || daemon.reload(RELOADED));
    at(&lab, "published", || {
        site.publish(vec![release("adder", "2.0.0"), image("multiplier", &[MUL], json!({}))]);
        wait_for_log(&daemon, "now has adder 2.0.0");
        assert_mentions(&lab.typed("kernels").succeeds().stdout, &[MUL.0]);
    });
    at(&lab, "yanked", || {
        yank(&lab, "db", "2.0.0");
        wait_for_log(&daemon, "no longer has adder 2.0.0");
    });
    at(&lab, "all-yanked!", || {
        yank(&lab, "db", "1.0.0");
        daemon.reload(RELOADED);
    });
    assert_mentions(&program.wait().succeeds().stderr, &["is yanked"]);
    assert_eq!(loaded(&lab), ["adder 1.0.0", "adder 2.0.0", "adder 1.0.0"]);
}

#[test]
fn a_launch_that_waits_for_its_image_takes_the_version_before_if_that_is_yanked() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    site.publish(vec![release("adder", "2.0.0")]);
    let newest = site.last_bitstream();
    site.server.behave_for(&newest, |_| Reply::Silent);
    lab.write(CONFIG, PATIENT);
    let daemon = Daemon::start(&mut lab, "");
    let program = lab.unset("ALMACL_TRACE").start("works");
    eventually("the launch", || status(&lab)["clients"][0]["launches"][0].is_object());
    eventually("the download", || !site.server.requests_for(&newest).is_empty());
    yank(&lab, "db", "2.0.0");
    daemon.reload(RELOADED);
    program.wait().succeeds();
    assert_eq!(loaded(&lab), ["adder 1.0.0"]);
}

#[test]
fn a_program_with_a_lock_file_stays_on_its_image_or_is_refused() {
    let mut lab = Lab::with_program(launch_after_each_point);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    lab.typed("lock").succeeds();
    let daemon = Daemon::start(lab.set("ALMACL_LOCK", "none"), "");
    let program = lab.unset("ALMACL_LOCK").unset("ALMACL_TRACE").start("rival superseded!");
    at(&lab, "rival", || {
        site.publish(vec![release("a-rival", "1.0.0")]);
        daemon.reload(RELOADED);
    });
    at(&lab, "superseded!", || {
        site.publish(vec![release("adder", "2.0.0")]);
        daemon.reload(RELOADED);
    });
    assert_mentions(&program.wait().succeeds().stderr, &["lock file"]);
    assert_eq!(loaded(&lab), ["adder 1.0.0"]);
}

#[test]
fn a_bad_config_is_refused_and_a_good_one_takes_effect() {
    let mut lab = Lab::with_program(use_adder);
    let first = Site::at(lab.path("first"), vec![release("adder", "1.0.0")]);
    let second = Site::at(lab.path("second"), vec![release("adder", "2.0.0")]);
    let config = |boards: &str, databases: &str| format!("boards = '{boards}'\n{databases}");
    lab.write(CONFIG, config("virtual", &first.entry()));
    let daemon = Daemon::start(lab.unset("ALMACL_BOARDS"), "");
    lab.set("ALMACL_CONFIG", "/dev/null").unset("ALMACL_TRACE");
    let wrong_key =
        second.entry().replace(&second.key.public().to_string(), &first.key.public().to_string());
    for (text, words) in [
        ("boards = [".to_owned(), "config.toml, line 1"),
        (config("virtual", &wrong_key), "sign"),
        (config("virtual,regions=2", &second.entry()), "takes a restart"),
    ] {
        lab.write(CONFIG, text);
        daemon.reload(REFUSED);
        assert_mentions(&lab.typed("top").succeeds().stdout, &["Warning", words]);
        lab.run_quietly("works");
    }
    lab.write(CONFIG, config("virtual", &second.entry()));
    daemon.reload(RELOADED);
    lab.run_quietly("works");
    assert_eq!(loaded(&lab), ["adder 1.0.0", "adder 2.0.0"]);
    assert!(status(&lab)["reload_error"].is_null());
}

#[test]
fn a_database_that_is_down_hides_no_yank_in_another() {
    let mut lab = Lab::with_program(launch_after_each_point);
    let down = Site::at(lab.path("down"), vec![image("multiplier", &[MUL], json!({}))]);
    let up = Site::at(lab.path("up"), vec![release("adder", "1.0.0")]);
    lab.write(CONFIG, down.entry() + &up.entry());
    let daemon = Daemon::start(&mut lab, "--refresh 100ms");
    let program = lab.start("yanked!");
    at(&lab, "yanked!", || {
        fs::remove_file(down.folder.join("index.json")).unwrap();
        wait_for_log(&daemon, "cannot follow the databases");
        yank(&lab, "up", "1.0.0");
        wait_for_log(&daemon, "no longer has adder 1.0.0");
    });
    program.wait().succeeds();
    assert_mentions(&lab.typed("kernels").succeeds().stdout, &[MUL.0]);
}

#[test]
fn a_program_goes_on_once_a_restarted_daemon_can_read_its_database() {
    let mut lab = Lab::with_program(launch_after_each_point);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    let mut command = Daemon::command(lab.set("ALMACL_DB", "db"), "");
    let daemon = Daemon::start(&mut lab, "");
    let program = lab.with("restart-timeout-ms=0").start("unreadable! readable");
    let (index, hidden) = (site.folder.join("index.json"), lab.path("hidden"));
    let daemon = at(&lab, "unreadable!", || {
        daemon.stop();
        fs::rename(&index, &hidden).unwrap();
        Daemon::run(&mut command)
    });
    at(&lab, "readable", || {
        fs::rename(&hidden, &index).unwrap();
        daemon.reload(RELOADED);
    });
    assert_mentions(&program.wait().succeeds().stderr, &["it has no kernels"]);
}

#[test]
fn it_outlives_its_first_index_and_refuses_an_expired_one() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    let publish = |valid_for, image| {
        site.publisher(valid_for).publish("virtual", vec![image]).unwrap();
    };
    publish(Duration::from_secs(4), release("adder", "2.0.0"));
    let daemon = Daemon::start(&mut lab, "--refresh 100ms");
    lab.unset("ALMACL_TRACE").typed("kernels").succeeds();
    wait_for_log(&daemon, "expired");
    assert_mentions(&lab.run("fails"), &["expired"]);
    assert_mentions(status(&lab)["reload_error"].as_str().unwrap(), &["expired"]);

    // The adder is the same in the new index, and has not been downloaded yet.
    publish(Duration::from_hours(1), image("multiplier", &[MUL], json!({})));
    wait_for_log(&daemon, "the databases can be read again");
    lab.run_quietly("works");
    assert_eq!(loaded(&lab), ["adder 2.0.0"]);
    assert!(status(&lab)["reload_error"].is_null());
}

#[test]
fn a_bad_config_holds_back_no_yank() {
    let mut lab = Lab::with_program(launch_after_each_point);
    let _site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    let daemon = Daemon::start(&mut lab, "");
    let program = lab.start("yanked!");
    at(&lab, "yanked!", || {
        yank(&lab, "db", "1.0.0");
        lab.write(CONFIG, "boards = [");
        daemon.reload(REFUSED);
    });
    assert_mentions(&program.wait().succeeds().stderr, &["is yanked"]);
}

#[test]
fn a_database_that_does_not_answer_delays_no_new_token() {
    let mut lab = Lab::new();
    let site = Site::new(&mut lab, vec![release("adder", "1.0.0")]);
    make_certificate(&lab, "tls");
    lab.write("tokens", "bob fedcba9876543210");
    lab.write(CONFIG, PATIENT);
    let options = format!("--refresh 100ms --listen 127.0.0.1:0 {TLS_FILES}");
    let daemon = Daemon::start(&mut lab, &options);
    lab.typed("kernels").succeeds();
    site.server.behave(|_| Reply::Silent);
    eventually("a refresh", || !site.server.requests_for("index.json").is_empty());

    lab.boards(&format!("daemon,url={},ca=tls.pem", daemon.addresses[0]));
    lab.set("ALMACL_DAEMON_TOKEN", TOKEN);
    assert_mentions(&lab.typed("kernels").fails(), &["does not know that token"]);
    lab.write("tokens", format!("ada {TOKEN}"));
    signal(&daemon.process, libc::SIGHUP);
    eventually("the new token", || lab.typed("kernels").stdout.contains(ADD.0));
}

#[test]
fn sighup_replaces_tokens_and_certificates_and_keeps_them_if_the_new_ones_are_bad() {
    let mut lab = Lab::with_program(|step| {
        if step != "is-revoked" {
            return use_adder(step);
        }
        let (context, queue) = Context::with_queue();
        assert_eq!(context.check_doubling(&queue), Ok(()));
        pause_at("revoke");
        assert_eq!(context.check_doubling(&queue), Err(CL_DEVICE_NOT_AVAILABLE));
    });
    make_certificate(&lab, "tls");
    make_certificate(&lab, "next");
    lab.write("tokens", format!("ada {TOKEN}"));
    let daemon = Daemon::start(&mut lab, &format!("--listen 127.0.0.1:0 {TLS_FILES}"));
    let remote = format!("daemon,url={}", daemon.addresses[0]);
    lab.boards(&format!("{remote},ca=tls.pem")).set("ALMACL_DAEMON_TOKEN", TOKEN);

    lab.write("tokens", "ada short");
    daemon.reload(REFUSED);
    assert_mentions(status(&lab)["reload_error"].as_str().unwrap(), &["tokens, line 1"]);
    let program = lab.start("is-revoked");
    at(&lab, "revoke", || {
        lab.write("tokens", "bob fedcba9876543210");
        fs::copy(lab.path("next.pem"), lab.path("tls.pem")).unwrap();
        fs::copy(lab.path("next.key"), lab.path("tls.key")).unwrap();
        daemon.reload("was told that this client's token has been revoked");
    });
    assert_mentions(&program.wait().succeeds().stderr, &["token has been revoked"]);
    lab.boards(&format!("{remote},ca=next.pem"));
    assert_mentions(&lab.typed("doctor").fails(), &["does not know that token"]);
    lab.set("ALMACL_DAEMON_TOKEN", "fedcba9876543210").run_quietly("works");
    eventually("the error's end", || status(&lab)["reload_error"].is_null());
}
