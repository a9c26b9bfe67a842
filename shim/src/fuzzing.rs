//! The settings of every property test. They are seeded, unless `PROPTEST_RNG_SEED` names another
//! seed; `make fuzz` does that, and raises `PROPTEST_CASES`.

use proptest::test_runner::{Config, RngSeed};

pub(crate) fn config() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}
