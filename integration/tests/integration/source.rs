//! The shape of podrun's own source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use podrun_integration::{Host, Test, paths, tests};

pub(crate) fn tests() -> Vec<Test> {
    tests![no_modules_import_one_another_in_a_circle.rootless().native_only()]
}

/// The code at or beneath `path`, without its comments.
fn code(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| code(&entry.unwrap().path())).collect(),
        Err(_) => {
            let text = std::fs::read_to_string(path).unwrap();
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
        }
    }
}

/// The names that stand first in a path after `crate::`, or anywhere in braces there.
fn imports(code: &str) -> BTreeSet<String> {
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    let named = code.split("crate::").skip(1).flat_map(|rest| {
        let end = if rest.starts_with('{') { rest.find(';') } else { rest.find(is_gap) };
        rest[..end.unwrap()].split(is_gap)
    });
    named.map(String::from).collect()
}

fn no_modules_import_one_another_in_a_circle(_: &Host) {
    for source in ["runtime/src", "shim/src"] {
        let module = |path: &Path| {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let mut imports = imports(&code(path));
            imports.remove(&name);
            (name, imports)
        };
        let entries = paths::repository(source).read_dir().unwrap();
        let mut left: BTreeMap<_, _> = entries.map(|it| module(&it.unwrap().path())).collect();
        assert!(left.values().any(|imports| imports.len() > 5));
        for _ in 0..left.len() {
            let names: BTreeSet<_> = left.keys().cloned().collect();
            left.retain(|_, imports| !imports.is_disjoint(&names));
        }
        assert_eq!(left, BTreeMap::new(), "{source}");
    }
}
