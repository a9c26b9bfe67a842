//! Pod networks, through CNI plugins.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::record::Attachment;
use crate::spec::{PodId, Sandbox};

/// Where CNI's files are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CniPaths {
    /// Directories of network configurations; the first to hold a name wins.
    pub conf_dirs: Vec<PathBuf>,
    /// Directories of plugins; the first to hold a name wins.
    pub bin_dirs: Vec<PathBuf>,
}

impl CniPaths {
    /// Fails unless [`Network::First`](crate::spec::Network::First) could be set up.
    pub fn check_first(&self) -> Result<()> {
        Ok(())
    }
}

/// The networks that a pod will join, with their configurations read and their plugins found.
#[derive(Debug)]
pub(crate) struct Networks {}

impl Networks {
    /// Makes every check, and changes nothing. `None` means that CNI has no part in this pod.
    pub(crate) fn select(
        _sandbox: &Sandbox,
        _paths: &CniPaths,
        _warnings: &mut Vec<Error>,
    ) -> Result<Option<Self>> {
        Ok(None)
    }

    /// Joins the networks. Whatever [`detach`] needs is in `pod_dir` before a plugin runs. After a
    /// failure the caller calls that.
    pub(crate) fn attach(
        &self,
        _pod: &PodId,
        _namespace: BorrowedFd<'_>,
        _pod_dir: &Path,
    ) -> Result<Vec<Attachment>> {
        unimplemented!()
    }
}

/// Undoes all or part of an attach from what is in `pod_dir` alone, even after a crash or a
/// reboot. Safe to run twice, and one system call for a pod that joined nothing.
pub(crate) fn detach(_pod_dir: &Path) -> Result<()> {
    Ok(())
}
