//! Telling whether a pod has changed, from what may be stored beside it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use podrun_runtime::spec::{FileContent, Name, Pod, Source, VolumeKind};
use ring::digest::{SHA256, digest};
use serde_json::Value;

/// The content of a volume of files.
pub(super) type Files = BTreeMap<PathBuf, FileContent>;

/// Splits a pod into a digest of all that only a restart can change, and the volumes that can be
/// updated in place. The pod's UUID salts the digest.
pub(super) fn split(pod: &Pod) -> (String, BTreeMap<Name, Files>) {
    let mut pod = pod.clone();
    let mut volumes = BTreeMap::new();
    for volume in &mut pod.sandbox.volumes {
        let VolumeKind::Files(files) = &mut volume.kind else { continue };
        volumes.insert(volume.name.clone(), files.clone());
        // A subPath is pinned to the files that it started with.
        let mounts = pod.containers.iter().flat_map(|container| &container.mounts);
        let pinned: Vec<_> = mounts
            .filter(|mount| matches!(&mount.source, Source::Volume(name) if *name == volume.name))
            .filter_map(|mount| mount.sub_path.as_ref())
            .collect();
        files.retain(|path, _| pinned.iter().any(|pinned| path.starts_with(pinned)));
    }
    for container in &mut pod.containers {
        // A label holds a line number, and a score depends on the node's memory.
        container.mounts.iter_mut().for_each(|mount| mount.label.clear());
        container.oom_score_adj = container.oom_score_adj.map(i32::signum);
    }
    let mut value = serde_json::to_value(&pod).unwrap_or_default();
    prune(&mut value);
    (BASE64_STANDARD.encode(digest(&SHA256, value.to_string().as_bytes())), volumes)
}

/// Drops what is unset, so that a podrun whose spec has gained a field adopts the same pods.
fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(fields) => {
            fields.values_mut().for_each(prune);
            fields.retain(|_, field| !matches!(field, Value::Null | Value::Bool(false)));
        }
        _ => {}
    }
}
