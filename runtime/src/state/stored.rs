//! One line of a pod's journal. This is stored data.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::record::PodRecord;
use crate::host::Controller;
use crate::spec::Name;

/// A pod's record, with what only podrun needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) pod: PodRecord,
    /// Written before the cgroup is made, so that it is found after any crash.
    pub(crate) cgroup: Option<CgroupPaths>,
}

/// A cgroup's directory in each hierarchy that it uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CgroupPaths {
    /// On a v2 or a hybrid host.
    pub(crate) unified: Option<PathBuf>,
    /// On a v1 or a hybrid host.
    pub(crate) legacy: Vec<LegacyPath>,
    /// One more of those. It is apart, since the first release cannot read its controller's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) blkio: Option<LegacyPath>,
    /// The container that runs directly in this group, which is its pod's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) only_container: Option<Name>,
}

/// A directory in a v1 hierarchy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LegacyPath {
    pub(crate) controllers: Vec<Controller>,
    pub(crate) path: PathBuf,
}
