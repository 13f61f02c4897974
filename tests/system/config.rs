//! Settings work as people save and type them, and a mistake is named.

use crate::support::assert_mentions;
use crate::support::database::{Site, adder, use_adder};
use crate::support::lab::{CONFIG, Lab, Process};

#[test]
fn a_config_file_works_as_people_save_it() {
    let mut lab = Lab::with_program(use_adder);
    let site = Site::new(&mut lab, vec![adder()]);
    let (url, key) = (site.server.url(), site.key.public());
    lab.unset("ALMACL_BOARDS").unset("ALMACL_DB").unset("ALMACL_DB_KEY");
    for file in [
        format!("boards = 'virtual'\n[[database]]\nurl = '{url}'\nkey = '{key}'"),
        format!(
            "\u{FEFF}version = 1\r\nboards = ['virtual, regions=2']\r\n[[database]]\r\nurl = '{url}/'\r\nkey = '''\r\n{key}\r\n'''\r\n"
        ),
        "boards = 'virtual'\n[[database]]\nurl = '../../db' # from this file".to_owned(),
        "boards = 'virtual'\ndatabase = [{ url = '~/db/' }]".to_owned(),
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
            "boards = 'virtual,regions=5'\ncache = 'kept'\n[[database]]\nurl = 'nowhere'\nkey = 'no'",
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
    let cases: [(&str, &str, &[&str]); 20] = [
        (CONFIG, "\nbords = 'virtual'", &["config.toml, line 2", "`bords`", "`boards`"]),
        (CONFIG, "[[database]]\nurl = http://host", &["line 2"]),
        (
            CONFIG,
            "[[database]]\nurl = 'db'\ncache = 'here'",
            &["line 3", "`cache`", "`token-file`"],
        ),
        (
            CONFIG,
            "[[database]]\nurl = 'db'\ntoken-file = 'absent'",
            &["cannot read", "almacl/absent"],
        ),
        (CONFIG, "[[database]]\nurl = ''", &["`url` in", "empty"]),
        ("ALMACL_CACHE_SIZE", "plenty", &["\"plenty\" is not a size"]),
        ("ALMACL_LOCK", "absent.lock", &["cannot read", "absent.lock"]),
        ("almacl.lock", "version = 1\n<<<<<<< HEAD", &["almacl.lock, line 2"]),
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
        if !place.starts_with("ALMACL_") {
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
