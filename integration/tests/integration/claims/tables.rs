//! Checks each page against its table of claims.
//!
//! In a table, a line at the margin is a phrase from the page. Each indented line beneath it is a
//! proof, in one of these forms:
//!
//! ```text
//! NAME               an integration test
//! unit FILE NAME     a unit test
//! make TARGET        a suite that `make test` does not run
//! untested: REASON   no test can tell
//! ```
//!
//! Every section of the page must hold at least one of the phrases.

use std::fs;

use podrun_integration::{Cmd, Host, Test, paths, tests};

pub(super) fn tests() -> Vec<Test> {
    tests![
        the_readme_s_claims_have_their_proofs.rootless(),
        the_security_page_s_claims_have_their_proofs.rootless(),
        a_table_that_has_fallen_behind_is_noticed.rootless(),
    ]
}

fn the_readme_s_claims_have_their_proofs(_: &Host) {
    assert_agree("README.md", "readme.txt");
}

fn the_security_page_s_claims_have_their_proofs(_: &Host) {
    assert_agree("docs/security.md", "security.txt");
}

fn a_table_that_has_fallen_behind_is_noticed(_: &Host) {
    let page = "# One\nIt is\nquick.\n```sh\n# no heading\n```\n## Two\nIt is small.\n";
    let table = "It is quick\n a_table_that_has_fallen_behind_is_noticed\n make test\n \
                 no_such_test\n make no-such\n unit Cargo.toml none\nIt is safe\n";
    assert_eq!(
        faults(page, table),
        [
            "\"It is quick\": there is no no_such_test",
            "\"It is quick\": there is no make no-such",
            "\"It is quick\": there is no unit Cargo.toml none",
            "\"It is safe\" is not on the page",
            "\"It is safe\" has no proof",
            "the section \"## Two\" has no claim",
        ]
    );
}

#[track_caller]
fn assert_agree(page: &str, table: &str) {
    let table = format!("integration/tests/integration/claims/{table}");
    let faults = faults(&read(page), &read(&table));
    assert!(faults.is_empty(), "{page} and {table} disagree:\n{}", faults.join("\n"));
}

fn faults(page: &str, table: &str) -> Vec<String> {
    let sections = sections(page);
    let claims = claims(table);
    let suite = integration_tests();
    let mut faults = Vec::new();
    for Claim { phrase, proofs } in &claims {
        if !sections.iter().any(|section| section.text.contains(phrase)) {
            faults.push(format!("{phrase:?} is not on the page"));
        }
        if proofs.is_empty() {
            faults.push(format!("{phrase:?} has no proof"));
        }
        for proof in proofs.iter().filter(|proof| !exists(proof, &suite)) {
            faults.push(format!("{phrase:?}: there is no {proof}"));
        }
    }
    for Section { heading, text } in &sections {
        if !claims.iter().any(|claim| text.contains(claim.phrase)) {
            faults.push(format!("the section {heading:?} has no claim"));
        }
    }
    faults
}

struct Section<'a> {
    heading: &'a str,
    /// Its words with one space after each, so that a phrase is found wherever the lines break.
    text: String,
}

fn sections(page: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let mut is_code = false;
    for line in page.lines() {
        if line.starts_with("```") {
            is_code = !is_code;
        }
        if line.starts_with('#') && !is_code {
            sections.push(Section { heading: line, text: String::new() });
        }
        let section = sections.last_mut().expect("the page does not open with a heading");
        section.text.extend(line.split_whitespace().flat_map(|word| [word, " "]));
    }
    sections
}

struct Claim<'a> {
    phrase: &'a str,
    proofs: Vec<&'a str>,
}

fn claims(table: &str) -> Vec<Claim<'_>> {
    let mut claims: Vec<Claim<'_>> = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with(' ') {
            claims.last_mut().expect("a proof comes before any phrase").proofs.push(line.trim());
        } else {
            claims.push(Claim { phrase: line, proofs: Vec::new() });
        }
    }
    claims
}

fn exists(proof: &str, suite: &str) -> bool {
    match proof.split_whitespace().collect::<Vec<_>>()[..] {
        ["untested:", _, ..] => true,
        ["unit", file, name] => read(file).contains(&format!("fn {name}(")),
        ["make", target] => makefiles().contains(&format!("\n{target}:")),
        [name] => suite.contains(&format!("::{name}: test")),
        _ => false,
    }
}

/// The list of this program's own tests.
fn integration_tests() -> String {
    let program = std::env::current_exe().unwrap();
    let list = Cmd::new(program).arg("--list");
    let list = list.with(|it| it.env_remove("PODRUN_TEST_NAME").env_remove("PODRUN_TEST_ONLY"));
    // `Cmd::ok` would put the whole list before the faults in a failure's report.
    String::from_utf8(list.into_command().output().unwrap().stdout).unwrap()
}

fn makefiles() -> String {
    let mut text = read("Makefile");
    for entry in fs::read_dir(paths::repository("make")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "mk") {
            text += &fs::read_to_string(path).unwrap();
        }
    }
    text
}

fn read(path: &str) -> String {
    let text = fs::read_to_string(paths::repository(path));
    text.unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}
