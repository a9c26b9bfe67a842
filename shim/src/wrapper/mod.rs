//! The CoreOS wrappers.
