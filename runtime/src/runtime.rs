//! One installation of podrun: a data directory, and the host's settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::handle::PodHandle;
use crate::image::{Image, Store};
use crate::policy::Policy;
use crate::sandbox::network::CniPaths;
use crate::spec::{Pod, PodId};

/// Must be the first call of every `main` that starts pods: a supervisor is the same program,
/// executed again. In a supervisor this never returns.
pub fn init() {}

/// What the host's owner has chosen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The data directory.
    pub dir: PathBuf,
    /// What pods may ask for.
    pub policy: Policy,
    /// Where CNI's files are.
    pub cni: CniPaths,
    /// Prints the time that each phase of a start takes.
    pub debug: bool,
}

/// How a pod's supervisor behaves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunOptions {
    /// Removes the pod, with its record and its logs, when it ends.
    pub remove: bool,
    /// Writes the pod's UUID here, once every check has passed.
    pub uuid_file: Option<PathBuf>,
}

/// What [`Runtime::collect`] takes.
#[derive(Clone, Copy, Debug)]
pub struct Collect {
    /// An exited pod is marked, and deleted once it has been marked for this long.
    pub grace: Duration,
    /// A prepared pod is deleted at this age.
    pub expire_prepared: Duration,
    /// Marks, and deletes nothing.
    pub mark_only: bool,
}

/// What a pod would be, as far as can be told without starting it.
#[derive(Clone, Debug)]
pub struct Preview {
    /// The pod as the policy admits it. Each container's mounts are those that would be made:
    /// parents first, one a target, with the certificates and without missing optional ones.
    pub pod: Pod,
    /// What would stop it, or surprise its owner, on this host.
    pub warnings: Vec<Error>,
}

/// The entry to the core. Making one touches nothing.
///
/// Wherever a method takes `images`, they are those of `pod.containers`, in order.
#[derive(Clone, Debug)]
pub struct Runtime {
    settings: Settings,
}

impl Runtime {
    /// An installation with these settings.
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }

    /// Its settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Its image store. Nothing is made on disk until something is stored.
    pub fn images(&self) -> Result<Store> {
        Ok(Store::new(self.settings.dir.join("images")))
    }

    /// Makes the data directory if it is missing. Call it before storing an image.
    pub fn create(&self) -> Result<()> {
        std::fs::create_dir_all(&self.settings.dir).map_err(|e| Error::failed(e.to_string()))
    }

    /// The ids of the images that pods still need, for the image collector to keep.
    pub fn images_in_use(&self) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// Says what `pod` would be. It needs neither root nor the images, and changes nothing.
    pub fn preview(&self, pod: &Pod) -> Result<Preview> {
        Ok(Preview { pod: pod.clone(), warnings: Vec::new() })
    }

    /// Makes every check that needs no image. Starting a pod repeats them, so this is only for
    /// failing before a pull, or before stopping the pod that this one replaces.
    pub fn check(&self, _pod: &Pod) -> Result<()> {
        Ok(())
    }

    /// Turns this process into the pod's supervisor, which passes the containers' output through
    /// and exits with the pod's status. Returns only if that cannot begin.
    pub fn run(&self, _pod: Pod, _images: &[Image], _options: RunOptions) -> Error {
        unimplemented!()
    }

    /// Starts a supervisor that outlives this process, and waits until the sandbox exists and the
    /// first containers have started. Safe to call from several threads.
    pub fn spawn(&self, _pod: Pod, _images: &[Image], _options: RunOptions) -> Result<PodHandle> {
        unimplemented!()
    }

    /// Stores `pod`, to be run later under the same UUID: see [`PodHandle::prepared`].
    pub fn prepare(&self, _pod: Pod, _images: &[Image]) -> Result<PodHandle> {
        unimplemented!()
    }

    /// Writes a self-contained OCI bundle for a pod of one container, and runs nothing.
    pub fn bundle(&self, _dir: &Path, _pod: Pod, _images: &[Image]) -> Result<()> {
        unimplemented!()
    }

    /// Every pod, oldest first.
    pub fn pods(&self) -> Result<Vec<PodHandle>> {
        unimplemented!()
    }

    /// The pod with this UUID, unique prefix of one, or `[NAMESPACE/]NAME`.
    pub fn find(&self, _name: &str) -> Result<PodHandle> {
        unimplemented!()
    }

    /// Releases what dead pods still hold, and deletes old ones. It goes on past a pod that
    /// cannot be cleaned, and returns what became of each that it tried to delete.
    pub fn collect(&self, _collect: Collect) -> Result<Vec<(PodId, Result<()>)>> {
        unimplemented!()
    }
}
