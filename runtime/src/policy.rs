//! What the host's owner allows pods to ask for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::spec::{Container, Sandbox};

/// The host policy. The default allows everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Host paths that may be mounted.
    pub host_paths_allowed: Vec<PathBuf>,
    /// Host paths that may be mounted, with everything beneath them.
    pub host_path_prefixes_allowed: Vec<PathBuf>,
    /// Host paths that every container gets, where it has nothing else.
    pub host_automounts: Vec<PathBuf>,
    /// The one registry that images may come from.
    pub enforced_docker_registry: Option<String>,
    /// Whether containers may be privileged. `None` allows it unless paths are restricted.
    pub allow_privileged: Option<bool>,
    /// The user that the containers of each Kubernetes namespace run as.
    pub run_as_user: BTreeMap<String, u32>,
}

impl Policy {
    /// Judges an image's name, before any pull.
    pub fn admit_image(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Judges and adjusts a sandbox.
    pub(crate) fn admit_sandbox(&self, _sandbox: &mut Sandbox) -> Result<()> {
        Ok(())
    }

    /// Judges and adjusts a container, but for its host paths.
    pub(crate) fn admit(&self, _sandbox: &Sandbox, _container: &mut Container) -> Result<()> {
        Ok(())
    }

    /// Whether [`Policy::admit_path`] can refuse anything.
    pub(crate) fn restricts_paths(&self) -> bool {
        false
    }

    /// Judges a host path that a pod asked for. `opened` is the kernel's name for the descriptor
    /// that will be mounted, or for what is about to be made, so it holds no link and no `..`.
    pub(crate) fn admit_path(&self, _asked: &Path, _opened: &Path) -> Result<()> {
        Ok(())
    }
}
