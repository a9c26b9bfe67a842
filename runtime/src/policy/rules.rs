//! The rules that a host's owner can set, and the errors for breaking one.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::diagnostics::{Error, ErrorKind};
use crate::spec::Sandbox;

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
    /// Whether containers may be privileged. `None` allows it unless paths or users are restricted.
    pub allow_privileged: Option<bool>,
    /// The user that the containers of each Kubernetes namespace run as.
    pub run_as_user: BTreeMap<String, u32>,
}

impl Policy {
    /// Whether [`Policy::admit_path`] can refuse anything.
    pub(crate) fn restricts_paths(&self) -> bool {
        !self.host_paths_allowed.is_empty() || !self.host_path_prefixes_allowed.is_empty()
    }

    /// The user that the containers of `sandbox` must run as.
    pub(super) fn user_of(&self, sandbox: &Sandbox) -> Option<u32> {
        let name = sandbox.name.as_ref()?;
        self.run_as_user.get(&name.namespace).copied()
    }

    /// Whether a pod may have what would let it get round the other rules.
    pub(super) fn allows_privilege(&self, sandbox: &Sandbox) -> bool {
        let has_other_rules = self.restricts_paths() || self.user_of(sandbox).is_some();
        self.allow_privileged.unwrap_or(!has_other_rules)
    }

    /// Whether a pod may choose which of the host's ids stand for its own. That would make a set
    /// user somebody else. Any other pod may be the host's root anyway.
    pub(super) fn allows_id_maps(&self, sandbox: &Sandbox) -> bool {
        self.user_of(sandbox).is_none() || self.allows_privilege(sandbox)
    }
}

pub(super) fn refusal(what: impl Display) -> Error {
    Error::new(ErrorKind::Denied, format!("the host policy does not allow {what}"))
}

/// The refusal of something that `allow-privileged` would allow.
pub(super) fn needs_privilege(what: impl Display) -> Error {
    refusal(what).with_help("leave it out, or pass --allow-privileged")
}
