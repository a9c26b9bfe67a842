//! Containers, their mounts and their supervisor.

mod bundle;
mod etc;
mod harness;
mod isolation;
mod limits;
mod mounts;
mod placement;
mod propagation;
mod supervisor;
mod survival;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    [
        bundle::tests,
        etc::tests,
        harness::tests,
        isolation::tests,
        limits::tests,
        mounts::tests,
        placement::tests,
        propagation::tests,
        supervisor::tests,
        survival::tests,
    ]
    .iter()
    .flat_map(|part| part())
    .collect()
}
