//! What a pod should be, as plain data. Every front end translates to these types.
//!
//! A prepared pod is stored in this form, so a new field needs a default.

mod container;
mod lifecycle;
mod mount;
mod name;
mod quantity;
mod resources;
mod sandbox;
mod security;

use serde::{Deserialize, Serialize};

pub use container::{Command, Container, Environment, POD_IP, PidNamespace, Stdio};
pub use lifecycle::{Action, Http, Lifecycle, Probe, Restart, Role};
pub use mount::{
    FileContent, HostPathType, Mount, Propagation, ReadOnly, Source, Target, Volume, VolumeKind,
};
pub use name::{Name, PodId, PodName};
pub use quantity::Quantity;
pub use resources::Resources;
pub use sandbox::{
    CgroupParent, Dns, HostEntry, Hosts, Namespace, Network, NetworkRequest, Port, Protocol,
    Resolver, Sandbox,
};
pub(crate) use security::USUAL_CAPABILITIES;
pub use security::{
    AppArmor, Capabilities, Capability, Device, Id, Isolation, Seccomp, Security, User,
};

/// A sandbox, and the containers that start with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    /// Chosen by the front end, since a pod may need to know it (`metadata.uid`).
    pub id: PodId,
    /// Who drives the containers.
    pub origin: Origin,
    /// What the containers share.
    pub sandbox: Sandbox,
    /// In starting order. Empty for [`Origin::Cri`], which adds them later.
    pub containers: Vec<Container>,
}

/// Where a pod came from, which decides whose rules drive its containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// rkt's rules: the first app to fail stops the pod, and the apps tell systemd when they are
    /// ready.
    Run,
    /// A kubelet's rules, applied by the supervisor. Only one pod of a name runs at a time.
    Manifest,
    /// No rules: the caller creates, starts and stops each container, and stops the pod.
    Cri,
}
