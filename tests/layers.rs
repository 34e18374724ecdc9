//! The modules of `core` import downward only.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The first name after each `crate::` in the code at or beneath `path`.
fn imports(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| imports(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    let first_names = |rest: &str| -> Vec<String> {
        let list = rest.strip_prefix('{').map_or(vec![rest], |list| list.split(',').collect());
        list.iter().map(|item| item.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()).collect()
    };
    paths.flat_map(first_names).collect()
}

#[test]
fn core_has_no_import_cycle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../core/src");
    let entries =
        source.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("lib.rs"));
    let mut modules: BTreeMap<String, _> =
        entries.map(|path| (path.file_stem().unwrap().to_str().unwrap().into(), imports(&path))).collect();
    assert!(modules["host"].contains("pipeline"));
    for (name, imported) in &modules {
        let hidden: Vec<_> = imported.iter().filter(|other| !modules.contains_key(*other)).collect();
        assert!(hidden.is_empty(), "{name} takes {hidden:?} from the crate's root; name the module that has it");
    }
    let is_lowest = |modules: &BTreeMap<String, BTreeSet<String>>, name: &String| {
        modules[name].iter().all(|other| other == name || !modules.contains_key(other))
    };
    while let Some(lowest) = modules.keys().find(|name| is_lowest(&modules, name)).cloned() {
        modules.remove(&lowest);
    }
    assert!(modules.is_empty(), "some of these import each other: {modules:#?}");
}
