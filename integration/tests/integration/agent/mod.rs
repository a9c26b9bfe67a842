//! The kubelet agent.

mod versions;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    versions::tests()
}
