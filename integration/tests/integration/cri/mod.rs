//! The CRI server.

mod calls;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    calls::tests()
}
