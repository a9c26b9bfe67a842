//! Images: archives, registries and the store.

mod faults;
mod layers;
mod pull;
pub(crate) mod servers;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    [faults::tests, layers::tests, pull::tests].iter().flat_map(|part| part()).collect()
}
