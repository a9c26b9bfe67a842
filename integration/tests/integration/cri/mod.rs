//! The CRI server.

mod calls;
pub(crate) mod client;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    calls::tests()
}
