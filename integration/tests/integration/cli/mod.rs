//! The commands that manage pods.

use podrun_integration::{Test, tests};

pub(crate) fn tests() -> Vec<Test> {
    tests![]
}
