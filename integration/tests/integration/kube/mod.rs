//! Kubernetes manifests.

mod containers;
mod input;
mod lifecycle;
mod volumes;
mod watch;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    [containers::tests, input::tests, lifecycle::tests, volumes::tests, watch::tests]
        .iter()
        .flat_map(|part| part())
        .collect()
}
