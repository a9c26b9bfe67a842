//! No block of commands escapes the tests unnoticed.

use std::fs;

use podrun_integration::{Host, Test, paths, tests};

use super::examples::PAGES;
use super::page::{Block, Mark, Page};

pub(super) fn tests() -> Vec<Test> {
    tests![every_block_of_commands_is_run_or_says_why_not.rootless()]
}

/// Their commands build and test podrun itself.
const FOR_DEVELOPERS: [&str; 3] =
    ["docs/architecture.md", "docs/performance.md", "docs/testing.md"];

/// How the blocks begin that need no mark. The first three build podrun, which takes minutes and a
/// network, and no test host has `dnf`.
const NEVER_RUN: [&str; 4] = ["make ", "cargo ", "rustup ", "dnf "];

fn every_block_of_commands_is_run_or_says_why_not(_: &Host) {
    let mut faults = Vec::new();
    for page in Page::all().iter().filter(|page| !FOR_DEVELOPERS.contains(&&*page.path)) {
        let mut previous = None;
        for block in &page.blocks {
            if let Some(fault) = fault(page, block, previous) {
                faults.push(format!("{}: {fault}", block.place));
            }
            previous = Some(block);
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn fault(page: &Page, block: &Block, previous: Option<&Block>) -> Option<&'static str> {
    if block.is_run() {
        let has_test = PAGES.iter().any(|(path, _)| *path == page.path);
        return (!has_test).then_some("its page is missing from examples::PAGES");
    }
    let is_shell = ["sh", "bash", "shell", ""].contains(&&*block.language);
    let is_never_run = NEVER_RUN.iter().any(|start| block.text.starts_with(start));
    match &block.mark {
        Mark::None if is_shell && !is_never_run => Some("mark it `run`, `step` or `not run`"),
        Mark::None if block.language == "text" && previous.is_some_and(lacks_output_mark) => {
            Some("mark it `output`")
        }
        Mark::Output { .. } if !previous.is_some_and(Block::is_run) => {
            Some("it does not follow a block that is run")
        }
        Mark::Step(name) if !is_in_a_script(page, name) => Some("no script runs this step"),
        _ => None,
    }
}

/// A `console` block holds its own output. That of any other is in the next block.
fn lacks_output_mark(block: &Block) -> bool {
    block.is_run() && block.language != "console"
}

/// Whether a guest's script takes steps from this page, and has the step's name as a word.
fn is_in_a_script(page: &Page, step: &str) -> bool {
    let call = format!("step {} ", page.path.trim_start_matches("docs/").trim_end_matches(".md"));
    let entries = fs::read_dir(paths::repository("integration/hosts")).unwrap();
    let mut scripts = entries.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok());
    scripts.any(|script| {
        script.contains(&call) && script.split([' ', '\n', ';', ')']).any(|word| word == step)
    })
}
