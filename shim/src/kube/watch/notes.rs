//! What the watcher keeps in a pod's record. This is stored data.

use std::collections::BTreeSet;
use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use podrun_runtime::record::{PodRecord, Time};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// All of it is empty for a pod that no watcher started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notes {
    /// The directory that is watched.
    pub(super) dir: String,
    /// The file that defines the pod.
    pub(super) file: String,
    pub(super) digest: String,
    /// The other files that it has a Service, a claim or a volume from.
    pub(super) uses: BTreeSet<String>,
    /// Its supervisor stores it as the last good version. One of the first release does not.
    pub(super) is_versioned: bool,
    /// It is a run of a CronJob.
    pub(super) is_scheduled: bool,
    /// The time for which that run was due. The record of an older run may lack it.
    pub(super) due: Option<Time>,
}

impl Notes {
    pub(super) fn read(notes: &Value) -> Self {
        Self::deserialize(&notes["watch"]).unwrap_or_default()
    }

    pub(super) fn to_json(&self) -> Value {
        json!({"watch": self})
    }
}

/// Whether a watcher has started the pod, and so decides what becomes of it.
pub(crate) fn is_watched(pod: &PodRecord) -> bool {
    !Notes::read(&pod.notes).dir.is_empty()
}

/// A file name that stands for a watched directory.
pub(super) fn key_of(dir: &Path) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, dir.as_os_str().as_encoded_bytes()))
}
