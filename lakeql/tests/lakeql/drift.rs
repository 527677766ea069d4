//! Loading files one after another, with `evolve`, gives the same values as loading them together.
//! Where it cannot, the load fails, changes nothing, and names the option that would serve.

use fastrand::Rng;
use lakeql::{LoadStrategy, Outcome, SchemaMode};

use crate::tables::Tables;

const ROWS: usize = 9;

/// The values that a column takes as time goes on, as JSON. `#` is a digit.
const FLAT: [&[&str]; 9] = [
    &["null", "#", "#.5"],
    &["#", "1234567890123456789#"],
    &["1#", "\"00#\""],
    &["null", "#", "\"x#\""],
    &["null", "\"2027-01-1#\"", "\"2027-01-1#T10:3#:00\""],
    &["null", "true", "false"],
    &["null", "\"2027-01-1#T10:00:00+02:00\""],
    &["\"x#\"", "#"],
    &["\"2027-01-1#\"", "\"soon\""],
];
const NESTED: [&[&str]; 7] = [
    &["null", "{}", r#"{"a":#}"#, r#"{"a":#,"b":"x#"}"#],
    &["[]", "[#]", "[#.5,null]"],
    &["[null]", r#"[{"a":null}]"#, r#"[{"a":#},{"a":#,"b":[true]}]"#],
    &[r#"{"a":{"b":#}}"#, r#"{"a":{"b":#,"c":{}}}"#, r#"{"a":{"b":#.25,"c":{"d":#}}}"#],
    &["[[]]", "[[#],[]]"],
    &[r#"{"a":null}"#, r#"{"a":"x#"}"#],
    &[r#"{"a":#}"#, "[#]"],
];

/// For each column, the row that it first appears in, and its value in each row.
fn feed(random: &mut Rng, is_json: bool) -> Vec<(usize, Vec<String>)> {
    let kinds = if is_json { [&FLAT[..], &NESTED].concat() } else { FLAT.to_vec() };
    let column = |_| {
        let stages = kinds[random.usize(..kinds.len())];
        let mut at = Vec::from_iter((0..ROWS).map(|_| random.usize(..stages.len())));
        at.sort_unstable();
        let first = if random.bool() { 0 } else { random.usize(..ROWS) };
        let value = |stage: usize| {
            if random.u8(..8) == 0 { "null".into() } else { stages[stage].replace('#', &random.digit(10).to_string()) }
        };
        (first, at.into_iter().map(value).collect())
    };
    (0..3).map(column).collect()
}

fn file(columns: &[(usize, Vec<String>)], rows: std::ops::Range<usize>, is_json: bool) -> String {
    let named = || columns.iter().enumerate().filter(|(_, (first, _))| *first < rows.end);
    let line = |row: usize| match is_json {
        true => format!(
            "{{\"id\":{row}{}}}\n",
            String::from_iter(named().map(|(at, (_, values))| format!(",\"c{at}\":{}", values[row])))
        ),
        false => format!(
            "{row}{}\n",
            String::from_iter(named().map(|(_, (_, values))| format!(",{}", values[row].replace("null", ""))))
        ),
    };
    let header = if is_json {
        String::new()
    } else {
        format!("id{}\n", String::from_iter(named().map(|(at, _)| format!(",c{at}"))))
    };
    header + &String::from_iter(rows.clone().map(line))
}

async fn parts_give_what_the_whole_gives(tables: Tables, seeds: u64) {
    let (mut whole, mut rewritten) = (0, 0);
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let is_json = seed % 2 == 0;
        let (columns, ending) = (feed(&mut random, is_json), if is_json { "jsonl" } else { "csv" });
        let mut cuts = Vec::from_iter([0, ROWS].into_iter().chain((0..3).map(|_| random.usize(..ROWS))));
        cuts.sort_unstable();
        cuts.dedup();
        let parts = Vec::from_iter(cuts.windows(2).map(|cut| file(&columns, cut[0]..cut[1], is_json)));
        let (apart, together, mut loaded) = (format!("apart{seed}"), format!("together{seed}"), 0);
        let write = |table: &str, parts| {
            tables.lake.write(table, tables.files(ending, parts), LoadStrategy::Append).schema(SchemaMode::Evolve)
        };
        for part in parts.chunks(1) {
            let before = tables.columns(&apart).await;
            if let Err(mut error) = write(&apart, part).await {
                if error.message().contains("--allow-rewrite") {
                    assert_eq!(tables.columns(&apart).await, before, "seed {seed}: {error}");
                    match write(&apart, part).allow_rewrite(true).await {
                        Ok(_) => {
                            (loaded, rewritten) = (loaded + 1, rewritten + 1);
                            continue;
                        }
                        Err(again) => error = again,
                    }
                }
                let names_option = error.message().contains(" --") && !error.message().contains("--allow-rewrite");
                assert!(names_option && error.outcome() == Outcome::Unchanged, "seed {seed}: {error}\n{parts:#?}");
                assert_eq!(tables.columns(&apart).await, before, "seed {seed}: {error}");
                break;
            }
            loaded += 1;
        }
        whole += u64::from(loaded == parts.len());
        write(&together, &parts[..loaded]).await.unwrap();
        assert_eq!(tables.columns(&apart).await, tables.columns(&together).await, "seed {seed}: {parts:#?}");
    }
    assert!(whole > seeds / 2 && rewritten > 0, "of {seeds} feeds, {whole} loaded whole, with {rewritten} rewrites");
}

#[tokio::test]
async fn on_the_embedded_lake() {
    parts_give_what_the_whole_gives(Tables::embedded().await, 120).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn on_iceberg() {
    parts_give_what_the_whole_gives(Tables::iceberg().await, 30).await;
}
