//! What a pod needs of its group.

use crate::host::{CgroupVersion, Controller};
use crate::spec::{Driver, Isolation, Pod, Resources};

/// What a pod needs of its group.
#[derive(Debug)]
pub(crate) struct Needs {
    /// The controllers to use where the host has them.
    pub(super) controllers: Vec<Controller>,
    /// Whether it may set a file of any v2 controller, also of one that podrun does not know.
    pub(super) any_controller: bool,
    /// Whether it has anything to set.
    pub(super) has_settings: bool,
    /// Whether more than its share of the CPU depends on that.
    pub(super) has_limits: bool,
}

impl Needs {
    /// Each hierarchy costs a start some time, so a pod uses only those that it has a use for.
    pub(crate) fn of(pod: &Pod, version: CgroupVersion) -> Self {
        // Containers that are added later may ask for anything.
        let is_open_ended = pod.rules().driver == Driver::Caller;
        let any_controller = is_open_ended || resources_of(pod).any(|it| !it.unified.is_empty());
        let mut controllers = Controller::ALL.to_vec();
        controllers.retain(|controller| any_controller || uses(pod, *controller, version));
        Self {
            controllers,
            any_controller,
            has_settings: is_open_ended || resources_of(pod).any(|it| *it != Resources::default()),
            has_limits: resources_of(pod).any(is_limit),
        }
    }
}

fn resources_of(pod: &Pod) -> impl Iterator<Item = &Resources> {
    pod.containers.iter().map(|container| &container.resources).chain([&pod.sandbox.resources])
}

fn is_limit(resources: &Resources) -> bool {
    Resources { cpu_shares: None, ..resources.clone() } != Resources::default()
}

fn uses(pod: &Pod, controller: Controller, version: CgroupVersion) -> bool {
    let mut resources = resources_of(pod);
    let is_confined = pod.containers.iter().any(|it| it.security.isolation == Isolation::Default);
    // A JVM heeds no limit at all unless it finds each of these. A privileged container on v1 finds
    // them among the host's hierarchies.
    let is_sought =
        [Controller::Cpu, Controller::Cpuacct, Controller::Cpuset].contains(&controller);
    let is_limited = resources_of(pod).any(|it| it.memory.is_some() || it.cpu_quota.is_some());
    if is_sought && is_limited && (is_confined || version == CgroupVersion::V2) {
        return true;
    }
    match controller {
        Controller::Memory | Controller::Pids => true,
        // Only the CRI's metrics read it.
        Controller::Blkio => false,
        Controller::Cpu => resources.any(|it| it.cpu_quota.is_some() || it.cpu_shares.is_some()),
        // Elsewhere the v2 group counts CPU time.
        Controller::Cpuacct => version == CgroupVersion::V1,
        Controller::Cpuset => {
            resources.any(|it| it.cpuset_cpus.is_some() || it.cpuset_mems.is_some())
        }
        Controller::Devices => is_confined,
        Controller::Hugetlb => resources.any(|it| !it.huge_pages.is_empty()),
    }
}
