//! Units, under a real systemd.

mod units;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    units::tests()
}
