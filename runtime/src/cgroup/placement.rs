//! Where a pod's group goes.
//!
//! On v1 that is simply beneath the caller's. v2 gives controllers only to the children of a group
//! that holds no process, and systemd allows that only in a group that it has delegated.

use std::path::Path;

use super::files;
use super::group::Cgroup;
use super::membership::Membership;
use super::needs::Needs;
use super::systemd::{self, Scope};
use crate::diagnostics::{Error, ErrorKind, Result, report};
use crate::host::{self, CGROUP_ROOT, CgroupVersion, Controller};
use crate::linux::Child;
use crate::spec::{CgroupParent, PodId};

/// The leaf that a supervisor moves to, so that its caller's group holds no process.
const SUPERVISOR: &str = "supervisor";

/// The leaf that a scope's anchor moves to, for the same reason.
const ANCHOR: &str = "anchor";

/// The place that was found for a pod, and what has to be undone when it ends.
#[derive(Debug)]
pub(crate) struct Placement {
    parent: Cgroup,
    version: CgroupVersion,
    controllers: Vec<Controller>,
    /// Whether the pod also gets the v2 controllers that podrun does not know.
    any_controller: bool,
    /// Lives as long as this does.
    scope: Option<Scope>,
    /// Whether the supervisor has left `parent` for a leaf beneath it.
    has_moved_supervisor: bool,
}

impl Placement {
    /// Finds or makes the parent of the pod's group. This may run `busctl` and wait for it.
    pub(crate) fn find(
        pod: &PodId,
        parent: &CgroupParent,
        needs: Needs,
        version: CgroupVersion,
    ) -> Result<Self> {
        let own = Membership::of("self")?;
        let path = match parent {
            CgroupParent::Path(path) => Some(path.as_path()),
            CgroupParent::Caller | CgroupParent::Slice(_) => None,
        };
        let mut placement = Self {
            parent: own.group(version, &needs.controllers, path),
            version,
            controllers: needs.controllers,
            any_controller: needs.any_controller,
            scope: None,
            has_moved_supervisor: false,
        };
        match parent {
            CgroupParent::Path(_) => placement.make_parent()?,
            CgroupParent::Slice(slice) => placement.use_scope(Scope::in_slice(pod, slice)?)?,
            CgroupParent::Caller if version == CgroupVersion::V2 && needs.has_settings => {
                if let Err(error) = placement.find_parent_with_controllers(pod, &own) {
                    if needs.has_limits {
                        return Err(error);
                    }
                    report::warning(format_args!("CPU shares have no effect: {error}"));
                }
            }
            CgroupParent::Caller => {}
        }
        Ok(placement)
    }

    /// The group that `pod` has here.
    pub(crate) fn group(&self, pod: &PodId) -> Cgroup {
        self.parent.child(&Cgroup::name_of_pod(pod))
    }

    /// Makes the pod's group, ready for containers.
    pub(crate) fn create(&self, group: &Cgroup) -> Result<()> {
        group.create()?;
        if let Some(path) = group.unified() {
            self.enable_controllers(path)?;
        }
        Ok(())
    }

    /// The child that keeps the pod's systemd scope alive, if the pod has one. Once it has ended,
    /// systemd removes the pod's group whenever no container runs, so the pod cannot go on.
    pub(crate) fn anchor(&self) -> Option<&Child> {
        self.scope.as_ref().map(Scope::anchor)
    }

    /// The pods that have a group here, whether they live or not.
    pub(crate) fn neighbours(&self) -> Vec<PodId> {
        let Some(parent) = self.parent.directories().next() else { return Vec::new() };
        let groups = files::children(parent);
        groups.iter().filter_map(|path| Cgroup::pod_named(path.file_name()?.to_str()?)).collect()
    }

    fn make_parent(&self) -> Result<()> {
        for (controllers, path) in self.parent.legacy() {
            // The first two are the directory of all hierarchies, and this one's root.
            for group in groups_down_to(path).into_iter().skip(2) {
                files::make(group)?;
                if controllers.contains(&Controller::Cpuset) {
                    files::inherit_cpuset(group)?;
                }
            }
        }
        if let Some(path) = self.parent.unified() {
            for group in groups_down_to(path) {
                if !group.exists() {
                    files::make(group)?;
                }
                self.enable_controllers(group)?;
            }
        }
        Ok(())
    }

    /// Finds a v2 parent whose children can have controllers.
    fn find_parent_with_controllers(&mut self, pod: &PodId, own: &Membership) -> Result<()> {
        let Some(caller) = self.parent.paths.unified.clone() else { return Ok(()) };
        let has_systemd = host::has_systemd();
        // Only the true root, which has no such file, may hold processes and give controllers.
        if !caller.join("cgroup.type").exists() && !has_systemd {
            return self.enable_controllers(&caller);
        }
        if may_manage(&caller) && files::members(&caller) == [rustix::process::getpid()] {
            files::make(&caller.join(SUPERVISOR))?;
            files::write(&caller.join(SUPERVISOR), "cgroup.procs", "0")?;
            self.has_moved_supervisor = true;
            return self.enable_controllers(&caller);
        }
        // The caller shares its group. The one above will do, if it is ours too; a user's own
        // systemd is delegated to, but what it manages is not ours.
        if let Some(above) = caller.parent().filter(|above| above.starts_with(CGROUP_ROOT))
            && may_manage(above)
            && !(has_systemd && systemd::is_unit(&caller))
            && self.enable_controllers(above).is_ok()
        {
            self.parent.paths.unified = Some(above.to_owned());
            return Ok(());
        }
        if has_systemd {
            return self.use_scope(Scope::beside(pod, own.systemd_path())?);
        }
        let message = format!("cannot set limits beneath the cgroup {}", caller.display());
        Err(Error::new(ErrorKind::Unsupported, format!("{message}: other processes are in it"))
            .with_help("start podrun in a cgroup of its own"))
    }

    fn use_scope(&mut self, scope: Scope) -> Result<()> {
        let anchor = scope.anchor().pid.as_raw_nonzero();
        self.parent = Membership::of(anchor)?.group(self.version, &self.controllers, None);
        self.scope = Some(scope);
        if self.version == CgroupVersion::V2
            && let Some(path) = self.parent.unified()
        {
            files::make(&path.join(ANCHOR))?;
            files::write(&path.join(ANCHOR), "cgroup.procs", &anchor.to_string())?;
            self.enable_controllers(path)?;
        }
        Ok(())
    }

    /// On v2, gives the children of `path` those of the pod's controllers that it has and they lack.
    fn enable_controllers(&self, path: &Path) -> Result<()> {
        if self.version != CgroupVersion::V2 {
            return Ok(());
        }
        let enabled = files::controllers(path, "cgroup.subtree_control");
        let mut missing = files::controllers(path, "cgroup.controllers");
        missing.retain(|it| self.controllers.contains(it) && !enabled.contains(it));
        write_subtree_control(path, '+', &missing)?;
        if self.any_controller {
            switch_other_controllers(path, '+');
        }
        Ok(())
    }
}

/// Leaves the caller's group as it was found, so that another process can be started in it.
impl Drop for Placement {
    fn drop(&mut self) {
        if self.has_moved_supervisor
            && let Some(caller) = self.parent.unified()
            && files::children(caller).iter().all(|child| child.ends_with(SUPERVISOR))
        {
            let enabled = files::controllers(caller, "cgroup.subtree_control");
            let _ = write_subtree_control(caller, '-', &enabled);
            switch_other_controllers(caller, '-');
            let _ = files::write(caller, "cgroup.procs", "0");
            let _ = std::fs::remove_dir(caller.join(SUPERVISOR));
        }
    }
}

/// Whether podrun may change the group's controllers.
fn may_manage(path: &Path) -> bool {
    !host::has_systemd() || systemd::is_delegated(path)
}

/// Each directory from the cgroups' mount point down to `path`.
fn groups_down_to(path: &Path) -> Vec<&Path> {
    let mut groups: Vec<&Path> = path.ancestors().collect();
    groups.retain(|group| group.starts_with(CGROUP_ROOT));
    groups.reverse();
    groups
}

fn write_subtree_control(path: &Path, sign: char, controllers: &[Controller]) -> Result<()> {
    if controllers.is_empty() {
        return Ok(());
    }
    let words: Vec<String> = controllers.iter().map(|it| format!("{sign}{}", it.name())).collect();
    files::write(path, "cgroup.subtree_control", &words.join(" "))
}

/// Enables or disables the controllers that podrun does not know, such as `io` and `misc`. One that
/// cannot be enabled matters only to a container that sets it, whose start then fails.
fn switch_other_controllers(path: &Path, sign: char) {
    for name in files::read(path, "cgroup.controllers").split_whitespace() {
        if Controller::named(name).is_none() {
            let _ = files::write(path, "cgroup.subtree_control", &format!("{sign}{name}"));
        }
    }
}
