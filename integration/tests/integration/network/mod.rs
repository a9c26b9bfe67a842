//! Networks, ports and CNI.

mod cni;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    cni::tests()
}
