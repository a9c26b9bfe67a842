//! Limits and shares, for a container or a whole pod.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a cgroup may use. `None` leaves the kernel's setting alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    /// Bytes of memory.
    pub memory: Option<u64>,
    /// Bytes of memory and swap together. By default a memory limit allows no swap.
    pub memory_and_swap: Option<u64>,
    /// Microseconds of CPU in each period.
    pub cpu_quota: Option<u64>,
    /// The period, in microseconds.
    pub cpu_period: Option<u64>,
    /// Relative weight on cgroup v1's scale, where one CPU is 1024.
    pub cpu_shares: Option<u64>,
    /// The CPUs to run on, such as `0-3,8`.
    pub cpuset_cpus: Option<String>,
    /// The memory nodes to use.
    pub cpuset_mems: Option<String>,
    /// Processes and threads.
    pub pids: Option<u64>,
    /// Bytes of huge pages, by the kernel's name for their size (`2MB`).
    pub huge_pages: BTreeMap<String, u64>,
    /// Raw cgroup v2 files and their values.
    pub unified: BTreeMap<String, String>,
}

impl Resources {
    /// Limits CPU to `millis` thousandths of one processor.
    pub fn limit_cpu(&mut self, millis: u64) {
        const PERIOD: u64 = 100_000;
        const SMALLEST_QUOTA: u64 = 1000;
        self.cpu_period = Some(PERIOD);
        self.cpu_quota = Some(millis.saturating_mul(PERIOD / 1000).max(SMALLEST_QUOTA));
    }

    /// Takes over every setting that `changes` has.
    pub(crate) fn update(&mut self, changes: Self) {
        self.memory = changes.memory.or(self.memory);
        self.memory_and_swap = changes.memory_and_swap.or(self.memory_and_swap);
        self.cpu_quota = changes.cpu_quota.or(self.cpu_quota);
        self.cpu_period = changes.cpu_period.or(self.cpu_period);
        self.cpu_shares = changes.cpu_shares.or(self.cpu_shares);
        self.cpuset_cpus = changes.cpuset_cpus.or(self.cpuset_cpus.take());
        self.cpuset_mems = changes.cpuset_mems.or(self.cpuset_mems.take());
        self.pids = changes.pids.or(self.pids);
        self.huge_pages.extend(changes.huge_pages);
        self.unified.extend(changes.unified);
    }
}
