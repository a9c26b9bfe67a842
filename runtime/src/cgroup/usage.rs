//! Reading what a group uses.

use std::path::Path;
use std::time::Duration;

use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::pid::PidController;

use super::hierarchy::ROOT;
use super::{Cgroup, Controller, members, read};

/// What one cgroup uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// CPU time since it was made.
    pub cpu: Duration,
    /// Bytes of memory, caches included.
    pub memory: u64,
    /// Those bytes less the inactive file cache.
    pub working_set: u64,
    /// Bytes of anonymous memory.
    pub rss: u64,
    /// Page faults.
    pub page_faults: u64,
    /// Page faults that read from disk.
    pub major_page_faults: u64,
    /// Processes and threads.
    pub pids: u64,
}

impl Cgroup {
    pub(crate) fn usage(&self) -> Usage {
        let mut usage = Usage { cpu: self.cpu_time(), ..self.count_members() };
        if let Some((path, v2)) = self.directory(Controller::Pids) {
            let pids = PidController::new(path, ROOT.into(), v2);
            usage.pids = pids.get_pid_current().unwrap_or_default();
        }
        // cgroups-rs reads a dozen files for these, and panics on one that vanishes meanwhile.
        if let Some((path, v2)) = self.directory(Controller::Memory) {
            let stat = read(&path, "memory.stat");
            let of = |key: &str| field(&stat, &format!("{}{key}", if v2 { "" } else { "total_" }));
            let current = read(&path, if v2 { "memory.current" } else { "memory.usage_in_bytes" });
            usage.memory = current.trim().parse().unwrap_or_default();
            usage.working_set = usage.memory.saturating_sub(of("inactive_file"));
            usage.rss = of(if v2 { "anon" } else { "rss" });
            (usage.page_faults, usage.major_page_faults) = (of("pgfault"), of("pgmajfault"));
        }
        usage
    }

    /// On v2 a pod without limits has no controllers, so its processes are added up instead.
    fn count_members(&self) -> Usage {
        let Some(path) =
            self.unified.as_ref().filter(|_| self.directory(Controller::Memory).is_none())
        else {
            return Usage::default();
        };
        let mut usage = Usage::default();
        for process in members(path) {
            let status = read(Path::new("/proc"), &format!("{process}/status"));
            let of = |key: &str| {
                let line = status.lines().find_map(|line| line.strip_prefix(key));
                line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(0_u64)
            };
            usage.pids += of("Threads:");
            usage.rss += of("RssAnon:") << 10;
            usage.memory += of("VmRSS:") << 10;
        }
        Usage { working_set: usage.memory, ..usage }
    }

    /// Whether the kernel has killed any of the group's processes for lack of memory.
    pub(crate) fn ran_out_of_memory(&self) -> bool {
        self.directory(Controller::Memory).is_some_and(|(path, v2)| {
            let events = read(&path, if v2 { "memory.events" } else { "memory.oom_control" });
            field(&events, "oom_kill") > 0
        })
    }

    fn cpu_time(&self) -> Duration {
        match (self.legacy_directory(Controller::Cpuacct), &self.unified) {
            (Some(path), _) => {
                Duration::from_nanos(read(path, "cpuacct.usage").trim().parse().unwrap_or_default())
            }
            // Every v2 group has this figure, with or without the controller.
            (None, Some(path)) => {
                let stat = CpuController::new(path.clone(), ROOT.into(), true).cpu().stat;
                Duration::from_micros(field(&stat, "usage_usec"))
            }
            (None, None) => Duration::ZERO,
        }
    }
}

/// The number on the line `KEY NUMBER`.
fn field(text: &str, key: &str) -> u64 {
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
    value.and_then(|value| value.parse().ok()).unwrap_or_default()
}
