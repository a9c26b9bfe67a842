//! The benchmark: `bench [--page FILE] [ROW...]` measures podrun beside its peers, prints a table
//! and fails if a target is missed. A `ROW` is part of a row's name. `FILE` is the page
//! of the manual that gets the table and the chart. `make bench` runs it.
//!
//! Each row runs in its own process, on its own throwaway host.

mod chart;
mod containerd;
mod cri;
mod ephemeral;
mod figure;
mod import;
mod large_image;
mod page;
mod peers;
mod play;
mod pull;
mod race;
mod signature;
mod start;
mod supervisor;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use podrun_integration::isolate::{self, Throwaway};
use podrun_integration::{Host, paths};

use crate::figure::Figure;

/// A name to pick it by, and the measuring.
type Row = (&'static str, fn(&Host) -> Vec<Figure>);

const ROWS: &[Row] = &[
    ("start-spaced", start::spaced),
    ("start-back-to-back", start::back_to_back),
    ("start-confined", start::confined),
    ("start-binds", start::many_binds),
    ("start-host-mounts", start::many_host_mounts),
    ("start-full-store", start::full_store),
    ("start-at-once", start::at_once),
    ("start-signature", signature::check),
    ("enter", supervisor::enter),
    ("logs", supervisor::logs),
    ("supervisor-memory", supervisor::memory),
    ("supervisor-logging", supervisor::memory_while_logging),
    ("supervisor-size", supervisor::size),
    ("play", play::up),
    ("import-speed", import::speed),
    ("pull", pull::speed),
    ("import-memory", import::memory),
    ("cri-life", cri::life),
    ("cri-user-namespace", cri::life_in_user_namespace),
    ("cri-ephemeral", ephemeral::there_and_back),
    ("cri-node", cri::full_node),
];

/// Tells a process which row it is.
const ROW: &str = "PODRUN_BENCH_ROW";
const RESULTS: &str = "PODRUN_BENCH_RESULTS";
const ROW_LIMIT: Duration = Duration::from_secs(900);

fn main() -> ExitCode {
    isolate::init();
    if let (Ok(name), Ok(results)) = (std::env::var(ROW), std::env::var(RESULTS)) {
        let (_, measure) = ROWS.iter().find(|(row, _)| *row == name).unwrap();
        fs::write(results, serde_json::to_vec(&measure(&Host::standalone())).unwrap()).unwrap();
        return ExitCode::SUCCESS;
    }
    isolate::claim_cgroup();
    isolate::defer_interrupts();
    let mut words: Vec<String> = std::env::args().skip(1).collect();
    let page = words.iter().position(|word| word == "--page");
    let page = page.and_then(|at| words.drain(at..at + 2).next_back().map(PathBuf::from));
    let picked = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));

    let (mut figures, mut broken) = (Vec::new(), Vec::new());
    for (name, _) in ROWS.iter().filter(|(name, _)| picked(name) && !isolate::interrupted()) {
        match run_row(name) {
            Some(measured) => figures.extend(measured),
            None => broken.push(*name),
        }
    }
    print!("{}", figure::table(&figures));
    if let Some(page) = page.filter(|_| broken.is_empty() && !isolate::interrupted()) {
        page::write(&page, &figures);
    }
    let misses = figures.iter().filter(|figure| !figure.is_met()).count();
    println!("\n{} figures, {misses} missed; rows that failed: {broken:?}", figures.len());
    let passed = misses == 0 && broken.is_empty() && !figures.is_empty() && !isolate::interrupted();
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Shows the end of a row's output if it fails.
fn run_row(name: &str) -> Option<Vec<Figure>> {
    let exchange = tempfile::tempdir_in("/var/tmp").unwrap();
    let (results, log) = (exchange.path().join("results"), exchange.path().join("log"));
    let host = Throwaway {
        read_only: [&paths::repository(""), paths::programs()].map(Path::to_owned).into(),
        writable: vec![exchange.path().to_owned()],
        on_disk: true,
    };
    let (start, output) = (Instant::now(), File::create(&log).unwrap());
    host.run(&["/proc/self/exe".into()], ROW_LIMIT, |command| {
        command
            .env(ROW, name)
            .env(RESULTS, &results)
            .env("PODRUN_TEST_PROGRAMS", paths::programs());
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
    });
    let figures = fs::read(results).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    if figures.is_none() {
        let text = String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
        let lines: Vec<_> = text.lines().collect();
        eprintln!("{}", lines[lines.len().saturating_sub(40)..].join("\n"));
    }
    let outcome = if figures.is_some() { "done" } else { "FAILED" };
    eprintln!("{name}: {outcome} in {:.0?}", start.elapsed());
    figures
}
