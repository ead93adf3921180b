//! ClickHouse's tables of version 1. The fixtures are what the release with that version printed, and must
//! never be remade.

use crate::{
    clickhouse::{assert_equal_answers, wait_for_all},
    made_up::{Host, now},
    support::{daemon::Daemon, engines::ClickHouse, wait_for},
};
use rustix::process::Signal;
use std::fs;

fn make_tables(server: &ClickHouse, schema: &str) {
    schema.split_terminator(";\n").for_each(|statement| _ = server.sql(statement));
}

fn version(server: &ClickHouse) -> u64 {
    server.number("SELECT max(version) FROM renderprof.schema_versions")
}

fn wait_until_pushed(daemon: &Daemon) {
    daemon.drain();
    let held = daemon.ask(&["top"])["samples"].take();
    wait_for("its last batch", || {
        (daemon.ask(&["status"])["pushes"][0]["pushed_samples"] == held).then_some(())
    });
}

#[test]
fn rows_of_version_1_give_the_same_answers_before_and_after_a_daemon_migrates_them() {
    let [old] = ClickHouse::servers();
    for server in [old, ClickHouse::chdb()] {
        let push =
            |database| format!("push.clickhouse.url = '{}/?database={database}'", server.url);
        let [north, south] = ["north", "south"].map(|name| Host::start(name, &push("newer")));
        [&north, &south].iter().for_each(|host| host.work("early", 1500));
        let middle = now();
        [&north, &south].iter().for_each(|host| host.work("late", 1500));
        [&north, &south].iter().for_each(|host| wait_until_pushed(&host.daemon));
        make_tables(&server, include_str!("../fixtures/clickhouse-1.sql"));
        for (table, condition) in
            [("frames", "1"), ("samples", "weight_ns > 0"), ("rollups", "weight_ns > 0")]
        {
            let described = server.sql(&format!("DESCRIBE renderprof.{table}"));
            let columns =
                Vec::from_iter(described.lines().filter_map(|line| line.split('\t').next()))
                    .join(", ");
            server.sql(&format!("INSERT INTO renderprof.{table} SELECT {columns} FROM newer.{table} WHERE {condition}"));
        }
        let mut daemons = [north.daemon, south.daemon];
        assert_equal_answers(&daemons, &server, &middle);
        assert_eq!(version(&server), 1, "a command migrates nothing");

        daemons[0].stop(Signal::TERM);
        fs::write(
            daemons[0].folder.path().join("config.toml"),
            format!("host = 'north'\n{}", push("renderprof")),
        )
        .unwrap();
        // It would resend only its last minute, at a random time, and that may begin inside a stall.
        let cursor = daemons[0].folder.path().join("data/history/clickhouse.cursor");
        fs::write(cursor, r#"{"slice":0,"sequence":0}"#).unwrap();
        daemons[0].start_again();
        wait_for("the migration", || (version(&server) == 2).then_some(()));
        wait_until_pushed(&daemons[0]);
        wait_for_all(&daemons, &server);
        assert_equal_answers(&daemons, &server, &middle);
        let others = "FROM renderprof.samples FINAL WHERE host = 'south' AND (kind != 'running' OR duration_ns != weight_ns)";
        assert_eq!(server.number(&format!("SELECT count() {others}")), 0);
    }
}

#[test]
fn a_cluster_of_version_1_is_left_to_its_operator_and_no_sample_is_lost_meanwhile() {
    let servers = ClickHouse::servers::<2>();
    servers
        .iter()
        .for_each(|it| make_tables(it, include_str!("../fixtures/clickhouse-1-cluster.sql")));
    let host = Host::start("north", &format!("push.clickhouse.url = '{}'", servers[0].url));
    host.work("early", 1500);
    let error = wait_for("the refusal", || {
        host.daemon.ask(&["status"])["pushes"][0]["error"].as_str().map(str::to_owned)
    });
    assert!(error.contains("clickhouse-schema --cluster NAME --from-version 1"), "{error}");

    servers.iter().for_each(|it| it.make_tables(&["--cluster", "fleet", "--from-version", "1"]));
    wait_for_all(&[host.daemon], &servers[1]);
    assert_eq!(servers.each_ref().map(version), [2, 2]);
}
