//! The CRI server.

mod calls;
mod crictl;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    [calls::tests, crictl::tests].iter().flat_map(|part| part()).collect()
}
