//! The test program. It runs itself again for each test, so that one can be timed out and killed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};
use std::{env, os::unix::fs::PermissionsExt};

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use tempfile::{NamedTempFile, TempDir};

use super::{Needs, SKIPPED, Test, is_root};
use crate::host::Host;
use crate::isolate::{self, Throwaway};
use crate::leaks::{Census, Scope};
use crate::wait::in_guest;
use crate::{mounts, oci, paths};

/// Tells a process which test it is.
const TEST: &str = "PODRUN_TEST_NAME";
const ARCHIVE: &str = "PODRUN_TEST_ARCHIVE";
const SCRATCH: &str = "PODRUN_TEST_SCRATCH";

/// What a test might pick up from whoever runs it.
const HIDDEN: [&str; 4] = ["PODRUN_DIR", "NOTIFY_SOCKET", "INVOCATION_ID", "JOURNAL_STREAM"];

/// The whole of the test program, with the arguments of any other.
pub fn main(tests: impl FnOnce() -> Vec<Test>) -> ExitCode {
    isolate::init();
    let mut tests = tests();
    if let Ok(name) = env::var(TEST) {
        perform(tests.iter().find(|test| test.name == name).unwrap());
        return ExitCode::SUCCESS;
    }
    let arguments = Arguments::from_args();
    if arguments.list {
        let names = tests.into_iter().map(|test| Trial::test(test.name, || Ok(())));
        return libtest_mimic::run(&arguments, names.collect()).exit_code();
    }
    if let Ok(only) = env::var("PODRUN_TEST_ONLY") {
        tests
            .retain(|test| only.is_empty() || only.split(' ').any(|part| test.name.contains(part)));
    }
    tests.sort_by_key(|test| test.needs == Needs::Systemd);
    let run = Arc::new(Run::prepare(arguments.nocapture));
    let trials = tests.into_iter().map(|test| {
        let run = Arc::clone(&run);
        Trial::ignorable_test(test.name.clone(), move || run.attempt(&test))
    });
    let conclusion = libtest_mimic::run(&arguments, trials.collect());
    run.summarise();
    if isolate::interrupted() { ExitCode::from(130) } else { conclusion.exit_code() }
}

/// The test's own process.
fn perform(test: &Test) {
    let scope = match test.needs {
        Needs::Systemd => Scope::Podrun,
        _ if test.is_isolated() => Scope::Everything,
        _ => Scope::Nothing,
    };
    let path = |name| PathBuf::from(env::var_os(name).unwrap());
    env::set_current_dir(path(SCRATCH)).unwrap();
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let host = Host::new(path(SCRATCH), path(ARCHIVE), Census::take(scope));
    (test.body)(&host);
    host.assert_clean();
}

/// What the tests of one run share.
struct Run {
    /// Holds the default image.
    fixtures: TempDir,
    show_output: bool,
    /// A test that is not isolated has the machine to itself.
    machine: RwLock<()>,
    skips: Mutex<BTreeMap<String, usize>>,
    times: Mutex<Vec<(Duration, String)>>,
}

impl Run {
    fn prepare(show_output: bool) -> Self {
        if is_root() {
            isolate::claim_cgroup();
        }
        paths::programs();
        isolate::defer_interrupts();
        let fixtures = open_directory();
        oci::Image::probe().write(fixtures.path().join("probe.tar"));
        Self {
            fixtures,
            show_output,
            machine: RwLock::default(),
            skips: Mutex::default(),
            times: Mutex::default(),
        }
    }

    fn attempt(&self, test: &Test) -> Result<Completion, Failed> {
        if let Some(reason) = test.obstacle().or(isolate::interrupted().then_some("interrupted")) {
            return Ok(self.skipped(reason));
        }
        let log = NamedTempFile::new_in(self.fixtures.path())?;
        let limit = test.limit * if in_guest() { 3 } else { 1 };
        let status = if test.is_isolated() {
            let _shared = self.machine.read();
            self.timed(test, || self.isolated(test, limit, log.path()))
        } else {
            let _alone = (test.needs == Needs::Systemd).then(|| self.machine.write());
            self.timed(test, || self.direct(test, limit, log.path()))
        };
        let output = String::from_utf8_lossy(&fs::read(log.path())?).into_owned();
        if self.show_output {
            eprint!("{output}");
        }
        match status.map(|status| status.code()) {
            Some(Some(0)) => Ok(Completion::Completed),
            Some(Some(SKIPPED)) => Ok(self.skipped(output.lines().last().unwrap_or_default())),
            Some(_) => Err(output.into()),
            None => Err(format!("{output}\nstopped: interrupted, or over its {limit:?}").into()),
        }
    }

    fn isolated(&self, test: &Test, limit: Duration, log: &Path) -> Option<ExitStatus> {
        let read_only = [&paths::repository(""), paths::programs(), self.fixtures.path()];
        let read_only = read_only.map(Path::to_owned).into();
        Throwaway { read_only, writable: Vec::new(), on_disk: test.on_disk }.run(
            &["/proc/self/exe".into()],
            limit,
            |command| self.configure(command, test, "/scratch".as_ref(), log),
        )
    }

    fn direct(&self, test: &Test, limit: Duration, log: &Path) -> Option<ExitStatus> {
        let scratch = open_directory().keep();
        let mut command = Command::new("/proc/self/exe");
        self.configure(&mut command, test, &scratch, log);
        let status = isolate::run_within(&mut command, limit);
        remove_unless_mounted(&scratch);
        if test.needs == Needs::Systemd {
            remove_unless_mounted("/var/lib/podrun".as_ref());
        }
        status
    }

    fn configure(&self, command: &mut Command, test: &Test, scratch: &Path, log: &Path) {
        let log = File::options().append(true).open(log).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        command.env(TEST, &test.name).env(SCRATCH, scratch).env(paths::PROGRAMS, paths::programs());
        command.env(ARCHIVE, self.fixtures.path().join("probe.tar"));
        let is_proxy = |name: &String| name.to_lowercase().ends_with("_proxy");
        let proxies =
            env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_proxy);
        for name in proxies.chain(HIDDEN.map(String::from)) {
            command.env_remove(name);
        }
    }

    fn timed<T>(&self, test: &Test, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.times.lock().unwrap().push((start.elapsed(), test.name.clone()));
        outcome
    }

    fn skipped(&self, reason: &str) -> Completion {
        *self.skips.lock().unwrap().entry(reason.to_owned()).or_default() += 1;
        Completion::ignored_with(reason)
    }

    fn summarise(&self) {
        let mut times = self.times.lock().unwrap();
        times.sort();
        let shown = if env::var_os("PODRUN_TEST_TIMES").is_some() { usize::MAX } else { 3 };
        for (time, name) in times.iter().rev().take(shown) {
            println!("slowest: {time:.1?} {name}");
        }
        for (reason, count) in self.skips.lock().unwrap().iter() {
            println!("skipped: {count} ({reason})");
        }
    }
}

/// A temporary directory that any user may enter.
fn open_directory() -> TempDir {
    let mode = fs::Permissions::from_mode(0o755);
    tempfile::Builder::new().prefix("suite.").permissions(mode).tempdir_in("/var/tmp").unwrap()
}

fn remove_unless_mounted(directory: &Path) {
    if !mounts::table().iter().any(|mount| Path::new(&mount.target).starts_with(directory)) {
        let _ = fs::remove_dir_all(directory);
    }
}
