//! Finds a pod's group without its record.

use std::path::Path;

use super::files;
use super::group::Cgroup;
use super::layout::ANNEX;
use crate::host::{CGROUP_ROOT, CgroupVersion};
use crate::spec::PodId;
use crate::state::{CgroupPaths, LegacyPath};

impl Cgroup {
    /// Looks through every hierarchy for the group of `pod`. The result is good for signalling and
    /// removing, but knows no v1 controllers.
    pub(crate) fn search(pod: &PodId) -> Option<Self> {
        let root = Path::new(CGROUP_ROOT);
        let is_v2 = CgroupVersion::of_host().ok()? == CgroupVersion::V2;
        let name = Self::name_of_pod(pod);
        let mut paths = CgroupPaths::default();
        for mut path in files::subtree(root) {
            // The annex can outlast the group, and whoever removes the group removes that too.
            if path.extension() == Some(ANNEX.as_ref()) {
                path.set_extension("");
            }
            if !path.ends_with(&name) || paths.legacy.iter().any(|known| known.path == path) {
                continue;
            }
            if is_v2 || path.starts_with(root.join("unified")) {
                paths.unified.get_or_insert(path);
            } else {
                paths.legacy.push(LegacyPath { controllers: Vec::new(), path });
            }
        }
        (paths != CgroupPaths::default()).then_some(Self { paths })
    }
}
