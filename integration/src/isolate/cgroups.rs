//! A throwaway host's cgroups. They are children of this process's own, so its limits still apply.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use crate::wait::poll;

const ROOT: &str = "/sys/fs/cgroup";
const IN_SCOPE: &str = "PODRUN_TEST_IN_SCOPE";

/// The cgroup that [`claim_cgroup`] moved this process out of.
static CLAIMED: OnceLock<PathBuf> = OnceLock::new();

/// One tree of cgroups.
pub(crate) struct Hierarchy {
    /// As in a v1 mount's options; empty for v2.
    pub(crate) controllers: String,
    pub(crate) mount: PathBuf,
    /// The directory of this process's cgroup.
    own: PathBuf,
}

/// Whether the machine has cgroup v2 alone.
pub(crate) fn is_unified() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

/// The hierarchies that are mounted in their usual places.
pub(crate) fn hierarchies() -> Vec<Hierarchy> {
    let unified = is_unified();
    let parse = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let mount = match controllers {
            "" if unified => PathBuf::from(ROOT),
            "" => Path::new(ROOT).join("unified"),
            _ => Path::new(ROOT).join(controllers.trim_start_matches("name=")),
        };
        let own = mount.join(path);
        own.is_dir().then(|| Hierarchy { controllers: controllers.to_owned(), mount, own })
    };
    fs::read_to_string("/proc/self/cgroup").unwrap().lines().filter_map(parse).collect()
}

/// Every cgroup beneath `directory`, children before their parents.
pub(crate) fn cgroups_beneath(directory: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(cgroups_beneath(&entry.path()));
            found.push(entry.path());
        }
    }
    found
}

/// On cgroup v2, gets this process a cgroup whose controllers it may hand to throwaway hosts.
///
/// Unless it is alone in a delegated cgroup already, it asks systemd for one and runs again there.
/// Where neither works, hosts have no controllers.
pub fn claim_cgroup() {
    let Some(own) = hierarchies().pop().filter(|_| is_unified()).map(|tree| tree.own) else {
        return;
    };
    let systemd = Path::new("/run/systemd/system").is_dir();
    let alone = fs::read_to_string(own.join("cgroup.procs")).unwrap().lines().count() == 1;
    let marked = rustix::fs::getxattr(&own, "trusted.delegate", &mut [0; 1]).is_ok();
    if alone && (marked || !systemd || env::var_os(IN_SCOPE).is_some()) {
        step_aside(&own, "runner");
        CLAIMED.get_or_init(|| own);
    } else if systemd && env::var_os(IN_SCOPE).is_none() {
        let error = Command::new("systemd-run")
            .args(["--scope", "--quiet", "--collect", "--property=Delegate=yes", "--"])
            .arg(env::current_exe().unwrap())
            .args(env::args_os().skip(1))
            .env(IN_SCOPE, "1")
            .exec();
        panic!("cannot run systemd-run: {error}");
    }
}

/// Moves this process into `leaf`, since a v2 cgroup that holds processes can pass no controller
/// on, and then passes them all on.
pub(super) fn step_aside(group: &Path, leaf: &str) {
    fs::create_dir_all(group.join(leaf)).unwrap();
    join(&[group.join(leaf)]);
    let available = fs::read_to_string(group.join("cgroup.controllers")).unwrap();
    let wanted: String = available.split_whitespace().map(|name| format!("+{name} ")).collect();
    fs::write(group.join("cgroup.subtree_control"), wanted).unwrap();
}

/// Moves this process, which must have one thread, into each of `groups`.
pub(super) fn join(groups: &[PathBuf]) {
    for group in groups {
        // Moving a thread by v1's `tasks` spares the kernel a wait of several milliseconds.
        let file = if group.join("tasks").exists() { "tasks" } else { "cgroup.procs" };
        fs::write(group.join(file), "0").unwrap();
    }
}

/// A new cgroup in each hierarchy. Dropping this removes them, with all beneath them.
pub(super) struct Groups(Vec<PathBuf>);

impl Groups {
    pub(super) fn create(name: &OsStr) -> Self {
        let mut groups = Self(Vec::new());
        for hierarchy in hierarchies() {
            let parent = CLAIMED.get().unwrap_or(&hierarchy.own);
            let group = parent.join(name);
            fs::create_dir(&group).unwrap();
            groups.0.push(group.clone());
            // A v1 cpuset starts empty, and then takes no process.
            if hierarchy.controllers.split(',').any(|name| name == "cpuset") {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(group.join(file), fs::read(parent.join(file)).unwrap()).unwrap();
                }
            }
        }
        groups
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.0.clone()
    }
}

impl Drop for Groups {
    fn drop(&mut self) {
        for group in &self.0 {
            let remove = || {
                cgroups_beneath(group).iter().try_for_each(fs::remove_dir).ok()?;
                fs::remove_dir(group).ok()
            };
            if poll(Duration::from_secs(10), remove).is_none() {
                eprintln!("isolate: cannot remove {}", group.display());
            }
        }
    }
}
