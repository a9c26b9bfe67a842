//! Throwaway hosts: copies of this machine that run at native speed and leave nothing behind.
//!
//! Inside are a root whose changes are discarded; new mount, network (loopback only), PID, IPC,
//! UTS and cgroup namespaces; shared mounts, as under systemd; a small `/dev`; and an empty `/run`,
//! `/tmp`, `/var/tmp`, `/var/lib` and `/scratch`. The kernel is still this machine's, so whatever
//! writes global sysctls or `/sys` belongs in the guest instead.

mod cgroups;
mod root;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use rustix::process::WaitOptions;
use serde::{Deserialize, Serialize};

pub use cgroups::claim_cgroup;
pub(crate) use cgroups::{cgroups_beneath, hierarchies, is_unified};

use crate::wait::poll;

const PLAN: &str = "PODRUN_TEST_HOST_PLAN";

/// A throwaway host that has not started yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Throwaway {
    /// Real directories that appear at their own paths, writable.
    pub writable: Vec<PathBuf>,
    /// The same, read-only.
    pub read_only: Vec<PathBuf>,
    /// Puts `/var/lib` and `/scratch` on disk, as `/var/tmp` always is, instead of in memory.
    pub on_disk: bool,
}

/// What the first process of a host is told.
#[derive(Serialize, Deserialize)]
struct Plan {
    host: Throwaway,
    storage: PathBuf,
    cgroups: Vec<PathBuf>,
}

impl Throwaway {
    /// Runs `command` as root on a new host, whose every process and cgroup ends with it.
    /// `configure` sets its streams and variables. Returns `None` if `limit` ran out.
    ///
    /// The calling program must begin with [`init`], and should then call [`claim_cgroup`].
    pub fn run(
        self,
        command: &[OsString],
        limit: Duration,
        configure: impl FnOnce(&mut Command),
    ) -> Option<ExitStatus> {
        let storage = tempfile::Builder::new().prefix("isolate.").tempdir_in("/var/tmp").unwrap();
        let groups = cgroups::Groups::create(storage.path().file_name().unwrap());
        let plan = Plan { host: self, storage: storage.path().into(), cgroups: groups.paths() };
        let mut first = Command::new("/proc/self/exe");
        first.arg0("init").args(command).env(PLAN, serde_json::to_string(&plan).unwrap());
        configure(&mut first);
        // Only this thread's children are born in the new namespace, and they die with it.
        let watch = move || {
            unshare(CloneFlags::CLONE_NEWPID).expect("cannot make a PID namespace");
            run_within(&mut first, limit)
        };
        std::thread::spawn(watch).join().unwrap()
    }
}

/// Kills the command when its time is up, or when this process has been told to stop.
pub(crate) fn run_within(command: &mut Command, limit: Duration) -> Option<ExitStatus> {
    let mut child = command.spawn().unwrap();
    let ended = poll(limit, || match child.try_wait().unwrap() {
        None if interrupted() => Some(None),
        status => status.map(Some),
    });
    let _ = child.kill();
    child.wait().unwrap();
    ended.flatten()
}

/// Holds back SIGINT, SIGTERM and SIGHUP, so that hosts are cleared away before this process
/// ends. Call it before starting any thread.
pub fn defer_interrupts() {
    interrupts().thread_block().unwrap();
}

fn interrupts() -> SigSet {
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().collect()
}

/// Whether [`defer_interrupts`] is holding a signal back.
pub fn interrupted() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
    let pending = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    interrupts().iter().any(|signal| pending >> (signal as i32 - 1) & 1 == 1)
}

/// In the first process of a throwaway host, builds the host, runs its command and exits.
/// Anywhere else it only undoes an inherited [`defer_interrupts`].
pub fn init() {
    interrupts().thread_unblock().unwrap();
    let Ok(plan) = env::var(PLAN) else { return };
    let plan: Plan = serde_json::from_str(&plan).unwrap();
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL)).unwrap();
    cgroups::join(&plan.cgroups);
    let namespaces = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWCGROUP;
    unshare(namespaces).expect("cannot make namespaces");
    root::enter(&plan.host, &plan.storage);
    if is_unified() {
        cgroups::step_aside("/sys/fs/cgroup".as_ref(), "init");
    }
    // IFF_UP and IFF_LOOPBACK. This /sys shows the new network namespace.
    std::fs::write("/sys/class/net/lo/flags", "0x9").expect("cannot bring up loopback");
    std::process::exit(run_and_reap());
}

fn run_and_reap() -> i32 {
    let mut words = env::args_os().skip(1);
    let program = words.next().unwrap();
    let mut command = Command::new(&program);
    command.args(words).env_remove(PLAN).env("ISOLATED", "1").env("TMPDIR", "/var/tmp");
    let main = match command.spawn() {
        Ok(child) => rustix::process::Pid::from_child(&child),
        Err(error) => {
            eprintln!("isolate: cannot run {}: {error}", program.display());
            return 127;
        }
    };
    loop {
        if let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::empty())
            && pid == main
        {
            let signalled = status.terminating_signal().map(|signal| 128 + signal);
            return status.exit_status().or(signalled).unwrap_or(1);
        }
    }
}
