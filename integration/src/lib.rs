//! Black-box tests of podrun.
