//! Keeps a node's kubelet at the version that it should run.
