//! The host policy.

mod rules;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    rules::tests()
}
