//! The commands that manage pods.

mod errors;
mod pods;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    [errors::tests, pods::tests].iter().flat_map(|part| part()).collect()
}
