//! The network checks of probes and hooks.

use std::net::IpAddr;
use std::time::Duration;

use crate::error::Result;
use crate::spec::Action;

/// Makes an HTTP, TCP or gRPC check from the caller's network namespace, and blocks until it ends.
/// The supervisor calls this in a forked child, and kills that when `timeout` has passed.
pub fn check(_action: &Action, _pod_address: IpAddr, _timeout: Duration) -> Result<()> {
    unimplemented!()
}
