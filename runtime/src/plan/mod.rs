//! Turns a pod's spec, its images, facts about the host and the policy into a [`PodPlan`].
//!
//! `planner` runs the steps in order, and `gather` reads the host for it. Everything else decides
//! from values alone. Nothing here changes the host, but for `bundle`, which writes a plan out.

mod bind;
pub(crate) mod bundle;
mod container;
mod covered;
mod declared_volumes;
mod etc;
mod gather;
mod image_content;
mod kernel;
mod link_history;
mod mounts;
pub(crate) mod network;
mod planner;
mod preview;
mod process;
mod read_back;
mod requested_binds;
pub(crate) mod resources;
mod sandbox;
mod seccomp;
mod services;
mod syscalls;
mod sysctl;
#[cfg(test)]
mod tests;
mod user;
mod user_namespace;
mod vendor;

pub(crate) use bind::{BindSource, PlannedBind, PodFile};
pub(crate) use container::ContainerPlan;
pub(crate) use link_history::LinkHistory;
pub(crate) use mounts::{MountPoint, MountPointKind};
pub(crate) use planner::{Planner, PodPlan};
pub(crate) use preview::preview;
pub use preview::{PlannedMount, Preview};
pub(crate) use sandbox::{SandboxPlan, check_volume_files};
pub(crate) use sysctl::Sysctl;
pub(crate) use user_namespace::ranges_to_pick_from;
