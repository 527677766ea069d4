//! Processes that write to one table at once.

use crate::harness::{Finished, Running, Workspace};

/// Starts one write of each input before waiting for any.
fn race(lake: &Workspace, flags: &str, inputs: impl Iterator<Item = String>) -> Vec<Finished> {
    let files = (0..).zip(inputs).map(|(writer, input)| {
        lake.save(&format!("{writer}.csv"), &input);
        format!("write {writer}.csv --table $S.t --json {flags}")
    });
    let writers: Vec<_> = files.collect::<Vec<_>>().iter().map(|line| lake.start(line)).collect();
    writers.into_iter().map(Running::finish).collect()
}

fn rows(ids: std::ops::Range<u32>, writer: u32) -> String {
    ids.fold("id,writer\n".into(), |csv, id| format!("{csv}{id},{writer}\n"))
}

#[track_caller]
fn all_succeed(writers: Vec<Finished>) {
    assert!(writers.iter().all(|writer| writer.status == Some(0)), "{writers:#?}");
}

fn eight_first_appends_lose_no_row(lake: &Workspace) {
    all_succeed(race(lake, "--mode append", (0..8).map(|writer| rows(writer * 50..writer * 50 + 50, writer))));
    assert_eq!(lake.rows("SELECT count(*), count(DISTINCT id) FROM $S.t"), ["400,400"]);
}

/// One table serves the three races, the first of which also creates it.
fn four_keyed_writers_repeat_no_key_or_number(lake: &Workspace) {
    let overlapping = (0..4).map(|writer| rows(writer * 10..writer * 10 + 30, writer));
    all_succeed(race(lake, "--mode upsert --key id", overlapping));
    assert_eq!(lake.rows("SELECT count(*), count(DISTINCT id) FROM $S.t"), ["60,60"]);

    let strict = race(lake, "--mode insert_strict --key id", (0..4).map(|writer| rows(100..101, writer)));
    let (won, lost): (Vec<_>, Vec<_>) = strict.iter().enumerate().partition(|(_, writer)| writer.status == Some(0));
    assert_eq!(won.len(), 1, "{strict:#?}");
    assert!(lost.iter().all(|(_, writer)| writer.json()["error"]["kind"] == "constraint"), "{strict:#?}");
    assert_eq!(lake.rows("SELECT writer FROM $S.t WHERE id = 100"), [won[0].0.to_string()]);

    let unnumbered = (0..4).map(|writer| format!("writer\n{}", format!("{writer}\n").repeat(5)));
    all_succeed(race(lake, "--mode append --auto-increment id", unnumbered));
    assert_eq!(lake.rows("SELECT count(*), count(DISTINCT id), max(id) FROM $S.t WHERE id > 100"), ["20,20,120"]);
    assert_eq!(lake.ok("list $S --format csv").lines().count(), 2);
}

#[test]
fn eight_first_appends_lose_no_row_in_the_embedded_lake() {
    eight_first_appends_lose_no_row(&Workspace::embedded());
}

#[cfg(feature = "trino")]
#[test]
#[ignore = "needs scripts/servers"]
fn eight_first_appends_lose_no_row_in_iceberg() {
    eight_first_appends_lose_no_row(&Workspace::trino("iceberg_rest"));
}

#[test]
fn four_keyed_writers_repeat_no_key_or_number_in_the_embedded_lake() {
    four_keyed_writers_repeat_no_key_or_number(&Workspace::embedded());
}

#[cfg(feature = "trino")]
#[test]
#[ignore = "needs scripts/servers"]
fn four_keyed_writers_repeat_no_key_or_number_in_iceberg() {
    four_keyed_writers_repeat_no_key_or_number(&Workspace::trino("iceberg_rest"));
}
