//! The shape of this crate, which the compiler does not check.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may import only those before it.
const LAYERS: [&str; 8] =
    ["model", "adapter", "conform", "files", "driver", "recovery", "strategy/insert_into", "strategy/external_storage"];

/// Each source file below a folder of `src`, with its text.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let (mut folders, mut files) = (vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder)], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if !path.ends_with("tests.rs") {
                files.push((path.clone(), fs::read_to_string(path).unwrap()));
            }
        }
    }
    assert!(!files.is_empty());
    files
}

#[test]
fn imports_point_one_way() {
    // What the root re-exports from a layer other than the model.
    let exports = [
        (1, "DataSource Serializer SqlOutput StorageOps TableManager"),
        (4, "WriteStrategy"),
        (6, "InsertInto"),
        (7, "ExternalStorage Publish"),
        (8, "Lake"),
    ];
    for (at, layer) in LAYERS.iter().enumerate() {
        let modules = LAYERS[at + 1..].iter().map(|later| format!("{}::", later.rsplit('/').next().unwrap()));
        let names = exports.iter().filter(|(layer, _)| *layer > at).flat_map(|(_, names)| names.split(' '));
        let (modules, names) = (Vec::from_iter(modules), Vec::from_iter(names));
        for (path, text) in sources(layer) {
            let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join(" ");
            let mut words = code.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            assert_eq!(modules.iter().find(|module| code.contains(&format!("::{module}"))), None, "{path:?}");
            assert_eq!(words.find(|word| names.contains(word)), None, "{path:?}");
        }
    }
}

#[test]
fn only_the_storage_strategy_speaks_of_hive_or_generations() {
    for (path, text) in sources("") {
        let is_exempt = path.iter().any(|part| part == "external_storage") || path.ends_with("files/folder.rs");
        let text = text.replace("__HIVE_DEFAULT_PARTITION__", "").to_lowercase();
        assert!(is_exempt || !(text.contains("hive") || text.contains("generation")), "{path:?}");
    }
}
