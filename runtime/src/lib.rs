//! The core of podrun. It knows no command line, YAML or CRI.
//!
//! A front end translates its input to a [`spec::Pod`], gets the images from the [`image::Store`]
//! and hands both to a [`Runtime`]. From then on the pod belongs to its supervisor, and a
//! [`PodHandle`] reads its record and sends it requests.

mod admission;
mod bundle;
mod cgroup;
mod container;
mod control;
mod durable;
mod error;
#[cfg(test)]
mod fuzzing;
mod handle;
pub mod host;
mod idle;
pub mod image;
mod lifecycle;
pub mod logs;
mod namespace;
mod network;
pub mod notify;
mod plan;
pub mod policy;
pub mod probe;
pub mod record;
pub mod report;
mod runtime;
mod sandbox;
mod settings;
pub mod spec;
mod state;
mod supervisor;
mod survey;
mod sys;
mod timing;
#[doc(hidden)]
pub mod tls;
mod tree;
mod walk;

pub use admission::Preview;
pub use cgroup::Usage;
pub use control::{Exec, Streams};
pub use error::{Context, Error, ErrorKind, Result};
pub use handle::{PodHandle, Session, Stats};
pub use network::CniPaths;
pub use runtime::{Runtime, init};
pub use settings::{RunOptions, Settings};
pub use state::Collect;
pub use survey::Finding;
