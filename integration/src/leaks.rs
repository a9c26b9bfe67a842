//! Finding the mounts, cgroups and processes that a test left behind.

use std::fs;
use std::path::{Path, PathBuf};

use crate::isolate::{cgroups_beneath, hierarchies};
use crate::wait::{patience, poll};
use crate::{mounts, paths};

/// How much of the machine is the test's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// All of it: the host is a throwaway one.
    Everything,
    /// systemd comes and goes as it likes, so only what looks like podrun's counts.
    Podrun,
    /// None: without root, the test can have made nothing.
    Nothing,
}

/// What is on the machine.
#[derive(Clone, Debug)]
pub(crate) struct Census {
    scope: Scope,
    mounts: Vec<String>,
    /// From the root of their hierarchy.
    cgroups: Vec<PathBuf>,
    processes: Vec<u32>,
}

impl Census {
    pub(crate) fn take(scope: Scope) -> Self {
        let mut census = Self { scope, mounts: vec![], cgroups: vec![], processes: vec![] };
        if scope == Scope::Nothing {
            return census;
        }
        census.mounts = mounts::table().into_iter().map(|mount| mount.target).collect();
        for hierarchy in hierarchies() {
            let groups = cgroups_beneath(&hierarchy.mount).into_iter();
            let from_root =
                |group: PathBuf| Path::new("/").join(group.strip_prefix(&hierarchy.mount).unwrap());
            census.cgroups.extend(groups.map(from_root));
        }
        census.cgroups.sort();
        census.cgroups.dedup();
        let entries = fs::read_dir("/proc").unwrap().flatten();
        census.processes = entries.filter_map(|e| e.file_name().to_str()?.parse().ok()).collect();
        if scope == Scope::Podrun {
            census.cgroups.retain(|group| group.to_string_lossy().contains("podrun"));
            census.processes.retain(|pid| is_podruns(*pid));
        }
        census
    }

    pub(crate) fn allow_mount(&mut self, target: String) {
        self.mounts.push(target);
    }

    pub(crate) fn allow_cgroup(&mut self, path: &str) {
        self.cgroups.extend(Path::new("/").join(path).ancestors().map(Path::to_owned));
    }

    /// What the machine has now, and this census lacks.
    pub(crate) fn excess(&self) -> Vec<String> {
        let now = Self::take(self.scope);
        let mut found = Vec::new();
        let mut unseen = self.mounts.clone();
        for target in now.mounts {
            match unseen.iter().position(|known| *known == target) {
                Some(index) => drop(unseen.swap_remove(index)),
                None => found.push(format!("mount {target}")),
            }
        }
        let cgroups = now.cgroups.iter().filter(|group| !self.cgroups.contains(group));
        found.extend(cgroups.map(|group| format!("cgroup {}", group.display())));
        let processes = now.processes.iter().filter(|pid| !self.processes.contains(pid));
        found.extend(processes.map(|pid| format!("process {pid}: {}", about(*pid, "cmdline"))));
        found
    }

    /// Gives what is already on its way out a moment to go.
    #[track_caller]
    pub(crate) fn assert_nothing_more(&self) {
        if poll(patience() / 4, || self.excess().is_empty().then_some(())).is_none() {
            panic!("left behind:\n  {}", self.excess().join("\n  "));
        }
    }
}

fn about(pid: u32, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).replace('\0', " ")
}

fn is_podruns(pid: u32) -> bool {
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    program.starts_with(paths::programs())
        || about(pid, "comm").starts_with("podrun")
        || about(pid, "cgroup").contains("podrun")
}
