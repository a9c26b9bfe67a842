//! The core of podrun. It knows no command line, YAML or CRI.
//!
//! A front end translates its input to a [`spec::Pod`], gets the images from the [`image::Store`]
//! and hands both to a [`Runtime`]. From then on the pod belongs to its supervisor, and a
//! [`PodHandle`] reads its record and sends it requests.

mod error;
mod handle;
pub mod host;
pub mod image;
mod lifecycle;
pub mod logs;
pub mod notify;
pub mod policy;
pub mod probe;
pub mod record;
pub mod report;
mod runtime;
mod sandbox;
pub mod spec;
mod tree;

pub use error::{Context, Error, ErrorKind, Result};
pub use handle::{Exec, PodHandle, Session, Stats, Streams, Usage};
pub use runtime::{Collect, Preview, RunOptions, Runtime, Settings, init};
pub use sandbox::network::CniPaths;
