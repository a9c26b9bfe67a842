//! What `README.md` and `docs/security.md` say of the product.
//!
//! `readme.txt` and `security.txt` pair each claim with its proof, and `tables` keeps them true.
//! The other modules hold the tests of claims that no other area proves.

mod filter;
mod levels;
mod links;
mod policy;
mod readme;
mod secrets;
mod tables;

use podrun_integration::Test;

pub(crate) fn tests() -> Vec<Test> {
    let subjects = [
        filter::tests,
        levels::tests,
        links::tests,
        policy::tests,
        readme::tests,
        secrets::tests,
        tables::tests,
    ];
    subjects.iter().flat_map(|subject| subject()).collect()
}
