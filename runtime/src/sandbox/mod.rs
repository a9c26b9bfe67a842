//! What the containers of a pod share.

pub(crate) mod network;
