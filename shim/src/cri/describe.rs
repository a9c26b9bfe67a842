//! Records in the CRI's words.

use std::collections::HashMap;

use k8s_cri::v1;
use podrun_runtime::record::{ContainerState, Time};
use serde::Serialize;

use super::notes::Identity;
use super::translate;
use super::view::{Container, Pod};

pub(super) fn now() -> i64 {
    nanoseconds(chrono::Utc::now())
}

fn nanoseconds(time: Time) -> i64 {
    time.timestamp_nanos_opt().unwrap_or_default()
}

/// A figure that is known.
pub(super) fn count(value: u64) -> Option<v1::UInt64Value> {
    Some(v1::UInt64Value { value })
}

/// The `info` of a verbose answer, whose values are JSON.
pub(super) fn info(key: &str, value: &impl Serialize) -> HashMap<String, String> {
    serde_json::to_string(value).map(|json| (key.to_owned(), json)).into_iter().collect()
}

/// Whether `labels` has all of `selector`.
pub(super) fn selects(
    selector: &HashMap<String, String>,
    labels: &HashMap<String, String>,
) -> bool {
    selector.iter().all(|(key, value)| labels.get(key) == Some(value))
}

pub(super) fn sandbox_state(pod: &Pod) -> i32 {
    match pod.is_ready() {
        true => v1::PodSandboxState::SandboxReady.into(),
        false => v1::PodSandboxState::SandboxNotready.into(),
    }
}

pub(super) fn sandbox(pod: &Pod) -> v1::PodSandbox {
    let Identity { namespace, name, uid, attempt } = pod.notes.identity.clone();
    v1::PodSandbox {
        id: pod.id().to_owned(),
        metadata: Some(v1::PodSandboxMetadata { name, uid, namespace, attempt }),
        state: sandbox_state(pod),
        created_at: nanoseconds(pod.handle.record().created),
        labels: pod.notes.labels.clone(),
        annotations: pod.notes.annotations.clone(),
        runtime_handler: pod.notes.runtime_handler.clone(),
    }
}

pub(super) fn sandbox_status(pod: &Pod) -> v1::PodSandboxStatus {
    let v1::PodSandbox { id, metadata, state, created_at, labels, annotations, runtime_handler } =
        sandbox(pod);
    // A stopped sandbox's addresses may be another's by now.
    let network = pod.handle.record().networks.first().filter(|_| pod.is_ready());
    let mut addresses = network.into_iter().flat_map(|on| &on.addresses).map(ToString::to_string);
    let options = v1::NamespaceOption {
        network: pod.notes.network_mode,
        pid: pod.notes.pid_mode,
        ipc: pod.notes.ipc_mode,
        ..Default::default()
    };
    v1::PodSandboxStatus {
        id,
        metadata,
        state,
        created_at,
        network: Some(v1::PodSandboxNetworkStatus {
            ip: addresses.next().unwrap_or_default(),
            additional_ips: addresses.map(|ip| v1::PodIp { ip }).collect(),
        }),
        linux: Some(v1::LinuxPodSandboxStatus {
            namespaces: Some(v1::Namespace { options: Some(options) }),
        }),
        labels,
        annotations,
        runtime_handler,
    }
}

pub(super) fn container_state(container: Container<'_>) -> i32 {
    match container.record.state {
        ContainerState::Created => v1::ContainerState::ContainerCreated.into(),
        ContainerState::Running => v1::ContainerState::ContainerRunning.into(),
        ContainerState::Waiting | ContainerState::Exited => {
            v1::ContainerState::ContainerExited.into()
        }
    }
}

pub(super) fn container(container: Container<'_>) -> v1::Container {
    let Container { pod, record, notes } = container;
    v1::Container {
        id: notes.id.clone(),
        pod_sandbox_id: pod.id().to_owned(),
        metadata: Some(v1::ContainerMetadata { name: notes.name.clone(), attempt: notes.attempt }),
        image: Some(v1::ImageSpec {
            image: notes.image.requested.clone(),
            user_specified_image: notes.image.user_specified.clone(),
            ..Default::default()
        }),
        // An older kubelet finds the images in use by this field, so it is the id too.
        image_ref: record.image_id.clone(),
        image_id: record.image_id.clone(),
        state: container_state(container),
        created_at: nanoseconds(record.created),
        labels: notes.labels.clone(),
        annotations: notes.annotations.clone(),
    }
}

pub(super) fn container_status(found: Container<'_>) -> v1::ContainerStatus {
    let Container { record, notes, .. } = found;
    let listed = container(found);
    let exit = record.exit.as_ref();
    let mounts = notes.mounts.iter().cloned().map(|mount| v1::Mount {
        container_path: mount.container_path,
        host_path: mount.host_path,
        readonly: mount.readonly,
        recursive_read_only: mount.recursive_read_only,
        selinux_relabel: mount.selinux_relabel,
        propagation: mount.propagation,
        ..Default::default()
    });
    let limits = v1::LinuxContainerResources {
        oom_score_adj: notes.oom_score_adj,
        ..translate::resources::describe(&record.resources)
    };
    let user = v1::LinuxContainerUser {
        uid: record.credentials.uid.into(),
        gid: record.credentials.gid.into(),
        supplemental_groups: record.credentials.groups.iter().map(|&gid| gid.into()).collect(),
    };
    v1::ContainerStatus {
        id: listed.id,
        metadata: listed.metadata,
        state: listed.state,
        created_at: listed.created_at,
        started_at: record.started.map_or(0, nanoseconds),
        finished_at: exit.map_or(0, |exit| nanoseconds(exit.at)),
        exit_code: exit.map_or(0, |exit| exit.status.into()),
        reason: exit.map_or("", |exit| exit.reason.as_str()).to_owned(),
        message: exit.and_then(|exit| exit.message.clone()).unwrap_or_default(),
        image: listed.image.map(|spec| v1::ImageSpec { image: record.image.clone(), ..spec }),
        image_ref: notes.image.digest.clone().unwrap_or(listed.image_ref),
        image_id: listed.image_id,
        labels: listed.labels,
        annotations: listed.annotations,
        mounts: mounts.collect(),
        log_path: record.log_path.iter().map(|path| path.to_string_lossy()).collect(),
        resources: Some(v1::ContainerResources { linux: Some(limits), windows: None }),
        user: Some(v1::ContainerUser { linux: Some(user) }),
    }
}
