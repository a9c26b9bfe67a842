//! Containers, their mounts and their supervisor.

mod bundle;
mod cgroup_layout;
mod etc;
mod harness;
mod isolation;
mod limits;
mod memory;
mod mounts;
mod placement;
mod plan;
mod program;
mod propagation;
mod stalls;
mod supervisor;
mod survival;
mod user_namespaces;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    [
        bundle::tests,
        cgroup_layout::tests,
        etc::tests,
        harness::tests,
        isolation::tests,
        limits::tests,
        memory::tests,
        mounts::tests,
        placement::tests,
        plan::tests,
        program::tests,
        propagation::tests,
        stalls::tests,
        supervisor::tests,
        survival::tests,
        user_namespaces::tests,
    ]
    .iter()
    .flat_map(|part| part())
    .collect()
}
