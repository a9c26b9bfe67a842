//! Containers, their mounts and their supervisor.

mod harness;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    [harness::tests].iter().flat_map(|part| part()).collect()
}
