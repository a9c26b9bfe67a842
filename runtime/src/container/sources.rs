//! Clones each bind's source as a detached tree, with its final propagation and access.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::FileType;
use rustix::mount::OpenTreeFlags;

use super::Followed;
use crate::admission::Admission;
use crate::error::{Context, Result};
use crate::host::MountTable;
use crate::host::source::{HostPath, descend, kind_of};
use crate::image::Image;
use crate::plan::{Bind, Supply};
use crate::sandbox::Sandbox;
use crate::spec::{Propagation, ReadOnly};
use crate::sys::MountChange;

/// The trees of one start of a container, in the order of its binds.
#[derive(Debug)]
pub(crate) struct Sources<'a>(pub(super) Vec<Tree<'a>>);

#[derive(Debug)]
pub(super) struct Tree<'a> {
    pub(super) bind: &'a Bind,
    pub(super) mount: OwnedFd,
    pub(super) kind: FileType,
}

impl<'a> Sources<'a> {
    /// Resolves every source afresh.
    pub(crate) fn open(
        binds: &'a [Bind],
        image: &Image,
        admission: &Admission,
        sandbox: &mut Sandbox,
    ) -> Result<Self> {
        let (table, mut trees) = (MountTable::default(), Vec::new());
        for bind in binds {
            let clone = |source: BorrowedFd<'_>| Tree::clone_of(bind, source);
            let mut open = || match &bind.supply {
                Supply::Host(..) => {
                    let path = HostPath::of(bind, &admission.policy);
                    let source = path.map(|path| path.open(&table)).transpose()?.flatten();
                    source.map(|source| clone(source.as_fd())).transpose()
                }
                Supply::Volume(name) => {
                    sandbox.volumes.fill(name, image, &bind.target)?;
                    sandbox.volumes.visit(Some(name), clone).map(Some)
                }
                Supply::SharedMemory => sandbox.volumes.visit(None, clone).map(Some),
                Supply::PodFile(name) => {
                    let (blueprint, path) = (&admission.blueprint, sandbox.dir.join(name));
                    blueprint.etc.write(&path, &blueprint.hostname, &sandbox.addresses())?;
                    let flags = rustix::fs::OFlags::PATH | rustix::fs::OFlags::CLOEXEC;
                    let file = rustix::fs::open(&path, flags, rustix::fs::Mode::empty());
                    clone(file.context(|| path.display())?.as_fd()).map(Some)
                }
            };
            trees.extend(open().context(|| &bind.label)?);
        }
        Ok(Self(trees))
    }

    /// Those files among them that are to be mounted afresh when they are replaced.
    pub(crate) fn followed(&self) -> Vec<Followed> {
        self.0.iter().filter_map(Followed::of).collect()
    }
}

impl<'a> Tree<'a> {
    pub(super) fn clone_of(bind: &'a Bind, source: BorrowedFd<'_>) -> Result<Self> {
        let inner = bind.sub_path.as_deref().map(|path| descend(source, path)).transpose()?;
        let source = inner.as_ref().map_or(source, AsFd::as_fd);
        let tree = Self {
            bind,
            kind: kind_of(source)?,
            mount: clone(source, bind.recursive).context(|| "cannot clone its mount")?,
        };
        let propagation = match bind.propagation {
            Propagation::None => libc::MS_PRIVATE,
            Propagation::HostToContainer | Propagation::InwardAsShared => libc::MS_SLAVE,
            // A clone is a peer of its original.
            Propagation::Bidirectional | Propagation::AsShared => 0,
        };
        let change = MountChange { propagation, read_only: false, recursive: true };
        change.apply(&tree.mount).context(|| "cannot set its propagation")?;
        if !tree.seals_late() {
            tree.seal()?;
        }
        Ok(tree)
    }

    /// podrun may make a mount point in a read-only volume of the pod's, and never in the host's.
    pub(super) fn seals_late(&self) -> bool {
        matches!(self.bind.supply, Supply::Volume(_))
    }

    /// Makes it as read-only as it is to be.
    pub(super) fn seal(&self) -> Result<()> {
        let recursive = self.bind.read_only == ReadOnly::Recursive && !self.seals_late();
        match self.bind.read_only {
            ReadOnly::No => Ok(()),
            _ => MountChange { recursive, ..MountChange::READ_ONLY }
                .apply(&self.mount)
                .context(|| "cannot make it read-only"),
        }
    }
}

/// A detached copy of the mount at `source`.
pub(super) fn clone(source: impl AsFd, recursive: bool) -> rustix::io::Result<OwnedFd> {
    let mut flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH;
    flags.set(OpenTreeFlags::AT_RECURSIVE, recursive);
    rustix::mount::open_tree(source, c"", flags)
}
