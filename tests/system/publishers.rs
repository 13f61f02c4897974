//! Publishers that are killed, and publishers that race.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{fs, thread};

use bitstream_db::publish::Snapshot;
use bitstream_db::{Access, Location};
use serde_json::json;

use crate::support::database::{ADD, Site, image, release};
use crate::support::lab::{COMMAND, Lab, Process};

/// The versions that the database has, after every file has been verified under its key.
fn sound_versions(site: &Site) -> BTreeSet<u64> {
    let access = Access {
        key: Some(site.key.public()),
        ..Access::new(Location::Folder(site.folder.clone()))
    };
    let snapshot = Snapshot::open(&access).unwrap();
    assert_eq!(snapshot.verify(&["virtual".to_owned()], &|_| {}).1, [""; 0]);
    snapshot.images("virtual").unwrap().iter().map(|image| image.version.patch).collect()
}

#[test]
fn a_publisher_killed_at_200_random_points_leaves_a_valid_database_each_time() {
    let mut lab = Lab::new();
    let site = Site::new(&mut lab, vec![]);
    let start = |patch: u64| {
        for region in 0..3 {
            let padding = format!("{patch} {region}").repeat(1000);
            let built = image("", &[ADD], json!({ "region": region, "padding": padding }));
            lab.write(&format!("{region}.bin"), built.bitstream.files()[0]);
        }
        let line = format!(
            "db publish db 0.bin 1.bin 2.bin --region 0,1,2 --key db.key --shell virtual --shell-build 1 --kernel pocl.add.i8 --version 1.0.{patch}"
        );
        Process::start(lab.command(COMMAND).args(line.split(' ')))
    };
    let file_count = || fs::read_dir(site.folder.join("blobs")).unwrap().count();
    let began = Instant::now();
    start(0).wait().succeeds();
    // The pause follows how long a publisher takes on this machine, so that kills land all through it.
    let (mut longest, mut rng, mut published) =
        (began.elapsed(), fastrand::Rng::with_seed(200), BTreeSet::from([0]));
    let (mut kills, mut halfway, mut patch) = (0, 0, 0);
    while kills < 200 || halfway < 20 {
        patch += 1;
        assert!(
            patch < 5000,
            "only {halfway} of {kills} kills came between the first file and the index"
        );
        let (files_before, publisher) = (file_count(), start(patch));
        thread::sleep(longest.mul_f64(rng.f64()));
        let run = publisher.kill();
        let (is_killed, mut now) = (run.status.code().is_none(), sound_versions(&site));
        let is_there = now.remove(&patch);
        assert!(
            now == published && (is_killed || (run.status.success() && is_there)),
            "{}",
            run.stderr
        );
        published.extend(is_there.then_some(patch));
        kills += u32::from(is_killed);
        halfway += u32::from(!is_there && file_count() > files_before);
        longest = longest.mul_f64(if is_there { 0.85 } else { 1.05 });
    }
    // The next publisher needs no repair, and a collection leaves exactly what the index names.
    start(patch + 1).wait().succeeds();
    lab.typed("db gc db --key db.key --older-than 0s").succeeds();
    assert_eq!(
        (sound_versions(&site).len(), file_count()),
        (published.len() + 1, 3 * (published.len() + 1) + 1)
    );
}

#[test]
fn racing_publishers_and_collections_lose_nothing() {
    let mut lab = Lab::new();
    let site = &Site::new(&mut lab, vec![]);
    thread::scope(|scope| {
        let publish = |first: u64| {
            move || {
                (first..first + 10)
                    .for_each(|patch| site.publish(vec![release("adder", &format!("1.0.{patch}"))]))
            }
        };
        let publishers = [0, 10, 20].map(|first| scope.spawn(publish(first)));
        while !publishers.iter().all(|publisher| publisher.is_finished()) {
            site.publisher(Duration::from_hours(1)).collect(Duration::ZERO, false).unwrap();
            thread::sleep(Duration::from_millis(20));
        }
    });
    assert_eq!(sound_versions(site), (0..30).collect());
}

#[test]
fn of_two_publishers_of_one_version_exactly_one_wins() {
    let mut lab = Lab::new();
    let site = &Site::new(&mut lab, vec![]);
    for patch in 0..10 {
        let publish = |content: &str| {
            let image = bitstream_db::BitstreamEntry {
                name: "adder".to_owned(),
                ..release(content, &format!("1.0.{patch}"))
            };
            move || site.publisher(Duration::from_hours(1)).publish("virtual", vec![image]).is_ok()
        };
        let outcomes = thread::scope(|scope| {
            ["mine", "yours"]
                .map(|content| scope.spawn(publish(content)))
                .map(|thread| thread.join().unwrap())
        });
        assert_ne!(outcomes[0], outcomes[1]);
    }
    assert_eq!(sound_versions(site).len(), 10);
}
