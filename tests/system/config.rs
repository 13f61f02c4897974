//! Settings work as people save and type them, and a mistake is named.

use crate::support::assert_mentions;
use crate::support::database::{Site, adder, use_adder};
use crate::support::lab::{Lab, Process};

const CONFIG: &str = ".config/almacl/config.toml";

#[test]
fn a_config_file_works_as_people_save_it() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    let (url, key) = (site.server.url(), site.key.public());
    lab.unset("ALMACL_BOARDS").unset("ALMACL_DB").unset("ALMACL_DB_KEY");
    for file in [
        format!("boards = 'virtual'\ndb = '{url}'\ndb-key = '{key}'"),
        format!(
            "\u{FEFF}version = 1\r\nboards = ['virtual, regions=2']\r\ndb = '{url}/'\r\ndb-key = '''\r\n{key}\r\n'''\r\n"
        ),
        "boards = 'virtual'\ndb = '../../db' # from this file".to_owned(),
        "boards = 'virtual'\ndb = '~/db/'".to_owned(),
    ] {
        lab.write(CONFIG, &file);
        lab.run_quietly("works");
        assert_eq!(lab.traced("load")[0]["name"], "adder", "{file}");
    }
}

#[test]
fn variables_win_over_the_file_unless_they_are_empty() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    lab.set(
        "ALMACL_CONFIG",
        lab.write(
            "other.toml",
            "boards = 'virtual,regions=5'\ndb = 'nowhere'\ndb-key = 'no'\ncache = 'kept'",
        ),
    );
    lab.set("ALMACL_DB_KEY", format!("{}\n", site.key.public())).run_quietly("works");
    assert!(lab.path("kept").is_dir());
    assert_mentions(&lab.almacl(&["boards", "--json"]).succeeds().stdout, &["\"regions\": 1"]);
    assert_mentions(
        &lab.boards("").almacl(&["boards", "--json"]).succeeds().stdout,
        &["\"regions\": 5"],
    );
}

#[test]
fn a_mistake_is_named_and_leaves_no_platform() {
    let too_many = "virtual,memory=1MiB ".repeat(33);
    let cases: [(&str, &str, &[&str]); 14] = [
        (CONFIG, "\nbords = 'virtual'", &["config.toml, line 2", "`bords`", "`boards`"]),
        (CONFIG, "db = http://host", &["line 1"]),
        (CONFIG, "boards = 3", &["a string or a list of strings"]),
        (CONFIG, "version = 2\nnew = true", &["version 2", "version 1"]),
        ("ALMACL_CONFIG", "absent.toml", &["cannot read absent.toml"]),
        ("ALMACL_BOARDS", "virtul", &["ALMACL_BOARDS", "\"virtul\" is not a kind"]),
        ("ALMACL_BOARDS", "virtual,region=2", &["\"region\" is not an option", "regions"]),
        ("ALMACL_BOARDS", "virtual,regions=0", &["regions cannot be \"0\"", "1 to 8"]),
        ("ALMACL_BOARDS", "virtual,memory=lots", &["memory cannot be \"lots\""]),
        ("ALMACL_BOARDS", "virtual,wipe", &["\"wipe\"", "key=value"]),
        ("ALMACL_BOARDS", "virtual,slots=1,slots=2", &["\"slots\" is given twice"]),
        ("ALMACL_BOARDS", &too_many, &["at most 32 boards"]),
        ("ALMACL_DB", "http://127.0.0.1:1", &["needs its public key"]),
        ("ALMACL_DB", "ftp://127.0.0.1:1", &["ftp://"]),
    ];
    for (place, value, words) in cases {
        let mut lab = Lab::new();
        if place == CONFIG {
            lab.write(place, value);
        } else {
            lab.set(place, value);
        }
        let clinfo = Process::start(&mut lab.command("clinfo")).wait();
        assert!(
            !clinfo.stdout.contains("almacl") && clinfo.stderr.lines().count() == 1,
            "{value}: {}",
            clinfo.stderr
        );
        for said in [
            clinfo.stderr,
            lab.almacl(&["doctor"]).fails(),
            lab.almacl(&["run", "--", "true"]).fails(),
        ] {
            assert_mentions(&said, words);
        }
    }
}
