//! The modules at the top of each crate depend on each other in one direction.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Graph = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_crate_has_a_cycle_of_modules() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap() {
        let source = entry.unwrap().path().join("src");
        let mut graph = graph_of(&source);
        assert!(!graph.is_empty());
        // What is left once every module that needs no other has been taken away.
        while let Some(free) = graph
            .iter()
            .find(|(_, needs)| needs.iter().all(|need| !graph.contains_key(need)))
        {
            graph.remove(&free.0.clone());
        }
        assert!(graph.is_empty(), "{}: {graph:#?}", source.display());
    }
}

fn graph_of(source: &Path) -> Graph {
    let root = code_in(&source.join("lib.rs"));
    let modules: Vec<_> = root
        .split("mod ")
        .skip(1)
        .filter_map(|rest| words(rest).next())
        .collect();
    let mut owners: BTreeMap<_, _> = modules.iter().map(|&module| (module, module)).collect();
    for path in paths(&root, "self::") {
        owners.extend(path[1..].iter().map(|&name| (name, path[0])));
    }
    let needs = |&module: &&str| {
        let code = code_in(&source.join(module)) + &code_in(&source.join(format!("{module}.rs")));
        let firsts = paths(&code, "crate::").flat_map(|path| {
            match modules.contains(&path[0]) && !code.contains(&format!("crate::{{{}", path[0])) {
                true => vec![path[0]],
                false => path,
            }
        });
        let needed = firsts
            .filter_map(|name| owners.get(name))
            .filter(|&&other| other != module);
        (
            module.to_owned(),
            needed.map(|other| other.to_string()).collect(),
        )
    };
    modules.iter().map(needs).collect()
}

/// The names in each path that has this start.
fn paths<'a>(code: &'a str, start: &'a str) -> impl Iterator<Item = Vec<&'a str>> {
    code.split(start)
        .skip(1)
        .map(|rest| words(rest.split([';', '(']).next().unwrap()).collect())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}

/// That of a file, or of all in a folder, with no comments.
fn code_in(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| code_in(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path)
            .unwrap_or_default()
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect::<Vec<_>>()
            .join("\n"),
    }
}
