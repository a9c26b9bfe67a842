//! Images: archives, registries and the store.

use podrun_integration::{Test, tests};

pub(crate) fn tests() -> Vec<Test> {
    tests![]
}
