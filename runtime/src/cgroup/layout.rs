//! Which group each of a pod's processes has.
//!
//! ```text
//! podrun-UUID/app-NAME          a container, or its id in place of `app-NAME` if it has one
//! podrun-UUID/init              the init of a shared PID namespace
//! ```
//!
//! A pod of one container that runs once needs no second level, and a start is spared it:
//!
//! ```text
//! podrun-UUID                   the container
//! podrun-UUID.annex/app-NAME    one that is added to debug it, and is not under its limits
//! ```

use super::files;
use super::group::Cgroup;
use crate::diagnostics::Result;
use crate::spec::{Driver, Name, PidNamespace, Pod, Resources, Restart, Role};

/// What the name of a pod's annex ends in.
pub(super) const ANNEX: &str = "annex";

impl Cgroup {
    /// This pod's group, with a note if its one container is to run directly in it.
    pub(crate) fn laid_out_for(mut self, pod: &Pod) -> Self {
        self.paths.only_container = only_container(pod).cloned();
        self
    }

    /// Whether this pod's group is its container's, and so is made and removed with each run.
    pub(crate) fn is_its_containers(&self) -> bool {
        self.paths.only_container.is_some()
    }

    /// The group of one of this pod's containers.
    pub(crate) fn container(&self, name: &Name, id: Option<&Name>) -> Self {
        if self.paths.only_container.as_ref() == Some(name) {
            return self.with_paths(|_| {});
        }
        match id {
            Some(id) => self.beneath(id.as_str()),
            // The prefix keeps a name such as `tasks` clear of the kernel's files.
            None => self.beneath(&format!("app-{name}")),
        }
    }

    /// The group of this pod's init.
    pub(crate) fn init(&self) -> Self {
        self.beneath("init")
    }

    /// Makes `member`, which is the group of one of this pod's containers or of its init.
    pub(crate) fn create_member(&self, member: &Self) -> Result<()> {
        let is_in_annex = self.is_its_containers() && !member.directories().eq(self.directories());
        if is_in_annex {
            self.create_annex()?;
        }
        member.create()
    }

    /// Where the other groups of a pod are, if its own is taken by its container.
    pub(crate) fn annex(&self) -> Self {
        self.with_paths(|path| {
            path.set_extension(ANNEX);
        })
    }

    fn beneath(&self, name: &str) -> Self {
        if self.is_its_containers() { self.annex().child(name) } else { self.child(name) }
    }

    fn create_annex(&self) -> Result<()> {
        let annex = self.annex();
        annex.create()?;
        let Some(path) = annex.unified() else { return Ok(()) };
        for name in files::read(path, "cgroup.controllers").split_whitespace() {
            // A missing controller matters only to a container that sets it, whose start then fails.
            let _ = files::write(path, "cgroup.subtree_control", &format!("+{name}"));
        }
        Ok(())
    }
}

/// The container, if the pod has one and no limit, counter or process apart from it.
fn only_container(pod: &Pod) -> Option<&Name> {
    let [container] = pod.containers.as_slice() else { return None };
    let lifecycle = &container.lifecycle;
    let runs_once = lifecycle.restart == Restart::Never && lifecycle.role != Role::Sidecar;
    let is_whole_pod = pod.rules().driver == Driver::Supervisor
        && pod.sandbox.resources == Resources::default()
        && container.pid_namespace != PidNamespace::Pod;
    (runs_once && is_whole_pod).then_some(&container.name)
}
