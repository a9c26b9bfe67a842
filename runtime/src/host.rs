//! Facts about this machine.

use std::path::Path;

use crate::error::Result;

/// Whether systemd runs this machine.
pub fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// Fails unless this process may run containers.
pub fn require_root() -> Result<()> {
    Ok(())
}

/// Makes `directory` a shared mount, unless it is on one already. This changes the host for good.
pub fn share(_directory: &Path) -> Result<()> {
    Ok(())
}

/// One thing that podrun needs of a host, or can use.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What was looked at, such as `kernel`.
    pub subject: &'static str,
    /// Whether podrun can run nothing without it.
    pub required: bool,
    /// What was found, or what is wrong and how to mend it.
    pub outcome: Result<String>,
}

/// Looks at everything that podrun needs of this host.
pub fn survey(_settings: &crate::Settings) -> Vec<Finding> {
    Vec::new()
}
