//! Where the checkout and the programs under test are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

pub(crate) const PROGRAMS: &str = "PODRUN_TEST_PROGRAMS";

/// A path in the checkout, such as `examples/pod.yaml`.
pub fn repository(path: &str) -> PathBuf {
    let built_in = || Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    env::var_os("PODRUN_TEST_REPOSITORY").map_or_else(built_in, PathBuf::from).join(path)
}

/// The directory that holds `podrun`, `kubelet-wrapper`, `podrun-cri` and `examples/probe`.
///
/// Cargo builds no other package's programs for a test, so unless `PODRUN_TEST_PROGRAMS` names
/// the directory, the first call asks it to.
pub fn programs() -> &'static Path {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
    DIRECTORY.get_or_init(|| env::var_os(PROGRAMS).map_or_else(build, PathBuf::from))
}

/// The probe, a static program that does what its arguments say.
pub fn probe() -> PathBuf {
    programs().join("examples/probe")
}

/// Finds an installed program on `PATH`, or among the peers that `make` fetches.
pub fn tool(name: &str) -> Option<PathBuf> {
    env::split_paths(&search_path()).map(|directory| directory.join(name)).find(|p| p.is_file())
}

/// The `PATH` of everything that a test runs.
pub(crate) fn search_path() -> std::ffi::OsString {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let first = [programs().to_owned(), repository("target/peers/path")];
    let last = ["/usr/sbin", "/sbin"].map(PathBuf::from);
    env::join_paths(first.into_iter().chain(env::split_paths(&inherited)).chain(last)).unwrap()
}

fn build() -> PathBuf {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--quiet", "--workspace", "--bins", "--example", "probe"]);
    cargo.args(["--message-format", "json-render-diagnostics"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Build scripts watch some of the variables that Cargo sets for a test, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    let built = cargo.current_dir(repository("")).stderr(Stdio::inherit()).output().unwrap();
    assert!(built.status.success(), "cannot build the programs under test");
    serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<serde_json::Value>()
        .filter_map(|message| Some(PathBuf::from(message.ok()?["executable"].as_str()?)))
        .find(|program| program.ends_with("podrun"))
        .and_then(|podrun| podrun.parent().map(Path::to_owned))
        .expect("Cargo names no podrun among what it built")
}
