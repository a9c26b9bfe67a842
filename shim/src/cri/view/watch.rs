//! Which pods have changed on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};
use podrun_runtime::spec::PodId;
use podrun_runtime::{Context, Result};

const ENTRIES: Flags = Flags::IN_CREATE.union(Flags::IN_DELETE).union(Flags::IN_MOVE);
const WRITES: Flags = Flags::IN_MODIFY.union(Flags::IN_CLOSE_WRITE).union(Flags::IN_MOVED_TO);

/// Watches the directory of pods, and each pod's own.
pub(super) struct Watch {
    inotify: Inotify,
    directory: PathBuf,
    /// Every pod. One that has no watch, for lack of room in the kernel, counts as changed always.
    pods: BTreeMap<PodId, Option<WatchDescriptor>>,
    unsettled: BTreeSet<PodId>,
}

impl Watch {
    pub(super) fn new(directory: PathBuf) -> Result<Self> {
        let action = || format!("cannot watch {}", directory.display());
        let inotify =
            Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).context(action)?;
        inotify.add_watch(&directory, ENTRIES).context(action)?;
        Ok(Self { inotify, directory, pods: BTreeMap::new(), unsettled: BTreeSet::new() })
    }

    /// A descriptor that is readable when something has changed.
    pub(super) fn descriptor(&self) -> io::Result<OwnedFd> {
        self.inotify.as_fd().try_clone_to_owned()
    }

    /// The pods that have appeared, changed or gone since the last call.
    pub(super) fn changed(&mut self) -> Vec<PodId> {
        let mut changed = BTreeSet::new();
        while let Ok(events) = self.inotify.read_events() {
            for event in events {
                let owner = self.pods.iter().find(|(_, watch)| **watch == Some(event.wd));
                let entry = || event.name.as_ref()?.to_str()?.parse().ok();
                if event.mask.contains(Flags::IN_Q_OVERFLOW) {
                    changed.extend(self.all());
                } else if let Some((id, _)) = owner {
                    changed.extend(
                        event.name.is_some_and(|name| name == "record").then(|| id.clone()),
                    );
                } else if let Some(id) = entry() {
                    self.track(&id);
                    changed.insert(id);
                }
            }
        }
        self.unsettled.extend(changed.iter().cloned());
        let unwatched = self.pods.iter().filter(|(_, watch)| watch.is_none());
        changed.extend(unwatched.map(|(id, _)| id.clone()));
        changed.into_iter().collect()
    }

    pub(super) fn is_unsettled(&self) -> bool {
        !self.unsettled.is_empty()
    }

    /// The pods that [`Watch::changed`] has named since the last call.
    pub(super) fn settle(&mut self) -> Vec<PodId> {
        std::mem::take(&mut self.unsettled).into_iter().collect()
    }

    /// Every pod that is there, or was.
    pub(super) fn all(&mut self) -> Vec<PodId> {
        let entries = std::fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let present = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let all: BTreeSet<PodId> = present.chain(self.pods.keys().cloned()).collect();
        all.iter().for_each(|id| self.track(id));
        all.into_iter().collect()
    }

    /// Watches a pod's directory if it exists, and forgets it if not.
    fn track(&mut self, id: &PodId) {
        match self.inotify.add_watch(&self.directory.join(id.as_str()), WRITES) {
            Err(nix::Error::ENOENT) => drop(self.pods.remove(id)),
            watch => drop(self.pods.insert(id.clone(), watch.ok())),
        }
    }
}
