//! Images: references, sources, unpacking and the store.

use std::fs::Metadata;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use crate::error::Result;

/// The images of one installation.
#[derive(Clone, Debug)]
pub struct Store {}

impl Store {
    /// The store in `dir`, which need not exist. Its parent is the data directory.
    pub(crate) fn new(_dir: PathBuf) -> Self {
        Self {}
    }

    /// The stored image with this name or id. No network, no thread, and as fast with 200 images
    /// as with one.
    pub fn find(&self, _name: &str) -> Result<Option<Image>> {
        unimplemented!()
    }
}

/// A stored image. It cannot be collected while this exists.
#[derive(Debug)]
pub struct Image {}

/// What an image says about running it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// The program and its fixed arguments.
    pub entrypoint: Vec<String>,
    /// The default arguments.
    pub cmd: Vec<String>,
    /// `KEY=VALUE`.
    pub env: Vec<String>,
    /// `USER[:GROUP]`, by name or number; empty for root.
    pub user: String,
    /// Empty for `/`.
    pub working_dir: String,
    /// A name or a number.
    pub stop_signal: Option<String>,
    /// Where it expects volumes.
    pub mount_points: Vec<MountPoint>,
    /// Where it listens.
    pub ports: Vec<ExposedPort>,
}

/// A place where an image expects a volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountPoint {
    /// An ACI's own name, or docker2aci's: `volume-var-lib-db`.
    pub name: String,
    /// The path.
    pub path: String,
    /// Whether the image only reads it.
    pub read_only: bool,
}

/// A port that an image listens on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExposedPort {
    /// An ACI's own name, or docker2aci's: `80-tcp`.
    pub name: String,
    /// The protocol.
    pub protocol: crate::spec::Protocol,
    /// The port.
    pub port: u16,
}

impl Image {
    /// `sha256:` and the digest of its configuration.
    pub fn id(&self) -> &str {
        unimplemented!()
    }

    /// What it says about running it.
    pub fn config(&self) -> &Config {
        unimplemented!()
    }

    /// Its layers as overlayfs lower directories, topmost first: at least one, and none twice.
    pub(crate) fn layers(&self) -> Vec<PathBuf> {
        unimplemented!()
    }

    /// The descriptor whose lock keeps the image, to hand to a supervisor across an exec.
    pub(crate) fn lease(&self) -> BorrowedFd<'_> {
        unimplemented!()
    }

    /// Follows `path` through the merged layers as the kernel would in the container, without
    /// mounting them. Returns where it leads, even through a dangling link, and what is there.
    pub fn resolve(&self, _path: &Path) -> Result<(PathBuf, Option<Metadata>)> {
        unimplemented!()
    }

    /// Reads a regular file of up to 16 MiB from the merged layers; `None` if there is none.
    pub(crate) fn read(&self, _path: &Path) -> Result<Option<Vec<u8>>> {
        unimplemented!()
    }

    /// Copies the merged tree at `path` into the existing directory `to`, with owners, modes,
    /// links and attributes, those of the top directory included.
    pub fn copy_tree(&self, _path: &Path, _to: &Path) -> Result<()> {
        unimplemented!()
    }
}
