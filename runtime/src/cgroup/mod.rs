//! Control groups, on v1, hybrid and v2 hosts.
//!
//! A pod has a group `podrun-UUID`. `placement` finds its parent, and `layout` says what is in it.
//! podrun makes the directories itself, and cgroups-rs writes and reads their files: its own way of
//! making a group would enable controllers in every ancestor.

mod devices;
mod disk_io;
mod files;
mod group;
mod layout;
mod limits;
mod membership;
mod metrics;
mod needs;
mod nested;
mod oom_events;
mod placement;
mod pressure;
mod processes;
mod search;
mod systemd;
mod usage;

pub use disk_io::DiskIo;
pub(crate) use group::Cgroup;
pub use metrics::Metrics;
pub(crate) use needs::Needs;
pub(crate) use oom_events::OomEvents;
pub(crate) use placement::Placement;
pub use pressure::{Pressure, Stall};
pub(crate) use systemd::{calling_service, detach_supervisor};
pub use usage::Usage;
