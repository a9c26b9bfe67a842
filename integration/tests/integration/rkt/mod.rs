//! rkt's command line, and the wrappers.

mod cases;
pub(crate) mod hyperkube;
mod migrate;
mod run;
mod wrappers;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    [cases::tests, migrate::tests, run::tests, wrappers::tests]
        .iter()
        .flat_map(|part| part())
        .collect()
}
