//! One group: its directories, making it and joining it.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::files;
use crate::diagnostics::{Context, Result};
use crate::host::{CGROUP_ROOT, Controller};
use crate::spec::PodId;
use crate::state::{CgroupPaths, LegacyPath, Stored};

const POD_PREFIX: &str = "podrun-";

/// One group, as its directory in each hierarchy that it uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cgroup {
    pub(super) paths: CgroupPaths,
}

/// Where one controller's files are.
pub(super) struct ControllerDir {
    pub(super) path: PathBuf,
    pub(super) is_v2: bool,
}

impl Cgroup {
    /// The group that a pod's record names. Every process in it may be killed, so a path that is
    /// not the pod's own, as in a damaged record, counts as none.
    pub(crate) fn recorded(stored: &Stored) -> Option<Self> {
        let group = Self { paths: stored.cgroup.clone()? };
        let name = Self::name_of_pod(&stored.pod.id);
        let is_the_pods = group.directories().all(|path| path.ends_with(&name));
        is_the_pods.then_some(group)
    }

    /// What a record stores of it.
    pub(crate) fn paths(&self) -> &CgroupPaths {
        &self.paths
    }

    /// Its path within a hierarchy, as `/proc/PID/cgroup` gives it.
    pub(crate) fn path_in_hierarchy(&self) -> Option<PathBuf> {
        let beneath_root = self.directories().next()?.strip_prefix(CGROUP_ROOT).ok()?;
        // Where there is more than one hierarchy, each has a directory of its own.
        let skipped = usize::from(!self.paths.legacy.is_empty());
        Some(Path::new("/").iter().chain(beneath_root.iter().skip(skipped)).collect())
    }

    /// The name of a pod's group.
    pub(super) fn name_of_pod(pod: &PodId) -> String {
        format!("{POD_PREFIX}{pod}")
    }

    /// The pod whose group is called `name`.
    pub(crate) fn pod_named(name: &str) -> Option<PodId> {
        name.strip_prefix(POD_PREFIX)?.parse().ok()
    }

    pub(super) fn child(&self, name: &str) -> Self {
        self.with_paths(|path| path.push(name))
    }

    /// The group that `change` leads to from this one, in each hierarchy.
    pub(super) fn with_paths(&self, change: impl Fn(&mut PathBuf)) -> Self {
        let mut paths = CgroupPaths { only_container: None, ..self.paths.clone() };
        if let Some(path) = &mut paths.unified {
            change(path);
        }
        for LegacyPath { path, .. } in paths.legacy.iter_mut().chain(&mut paths.blkio) {
            change(path);
        }
        Self { paths }
    }

    /// Makes the directories.
    pub(super) fn create(&self) -> Result<()> {
        log::debug!("making the cgroup {:?}", self.directories().collect::<Vec<_>>());
        for path in self.directories() {
            files::make(path)?;
        }
        if let Some(path) = self.legacy_directory(Controller::Cpuset) {
            files::inherit_cpuset(path)?;
        }
        Ok(())
    }

    /// The v2 directory, if it has one, for `clone3` to start a process in.
    pub(crate) fn open(&self) -> Result<Option<OwnedFd>> {
        let Some(path) = self.unified() else { return Ok(None) };
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = rustix::fs::open(path, flags, Mode::empty());
        Ok(Some(directory.context(|| format!("cannot open the cgroup {}", path.display()))?))
    }

    /// Moves this process, which has one thread, into the v1 directories.
    pub(crate) fn join_legacy(&self) -> Result<()> {
        for (_, path) in self.legacy() {
            // Moving a whole process, or another one, waits some milliseconds for a global lock.
            files::write(path, "tasks", "0")?;
        }
        Ok(())
    }

    /// Each v1 directory with its controllers.
    pub(crate) fn legacy(&self) -> impl Iterator<Item = (&[Controller], &Path)> {
        let groups = self.paths.legacy.iter().chain(&self.paths.blkio);
        groups.map(|group| (group.controllers.as_slice(), group.path.as_path()))
    }

    pub(super) fn unified(&self) -> Option<&Path> {
        self.paths.unified.as_deref()
    }

    pub(super) fn directories(&self) -> impl Iterator<Item = &Path> {
        self.unified().into_iter().chain(self.legacy().map(|(_, path)| path))
    }

    pub(super) fn legacy_directory(&self, controller: Controller) -> Option<&Path> {
        let (_, path) = self.legacy().find(|(controllers, _)| controllers.contains(&controller))?;
        Some(path)
    }

    pub(super) fn directory(&self, controller: Controller) -> Option<ControllerDir> {
        if let Some(path) = self.legacy_directory(controller) {
            return Some(ControllerDir { path: path.to_owned(), is_v2: false });
        }
        let path = self.unified()?;
        if !files::controllers(path, "cgroup.controllers").contains(&controller) {
            return None;
        }
        Some(ControllerDir { path: path.to_owned(), is_v2: true })
    }
}
