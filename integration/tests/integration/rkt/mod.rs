//! rkt's command line, and the wrappers.

use podrun_integration::{Test, tests};

pub(crate) fn tests() -> Vec<Test> {
    tests![]
}
