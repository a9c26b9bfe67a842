//! Networks, ports and CNI.

use podrun_integration::{Test, tests};

pub(crate) fn tests() -> Vec<Test> {
    tests![]
}
