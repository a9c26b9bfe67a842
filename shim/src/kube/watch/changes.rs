//! Waiting for a directory's manifests to change, and knowing which are being written.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use podrun_runtime::{Context, Result};

use crate::kube::input;

/// How long a directory must be still before it is read. An editor saves in several steps, and
/// between two of them the file may be missing.
const SETTLE: Duration = Duration::from_millis(300);
/// How long one busy file can put off the reading of the others.
const PATIENCE: Duration = Duration::from_secs(3);

/// Why a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wake {
    Timeout,
    Changed,
    Stop,
}

/// The changes to one directory, and the signals to this process.
pub(super) struct Changes {
    dir: PathBuf,
    inotify: Inotify,
    signals: SignalFd,
    /// Files that have been written to, and not yet closed.
    open: BTreeSet<OsString>,
}

impl Changes {
    /// Starts to listen. Call it before starting any thread, since it blocks signals.
    pub(super) fn new(dir: &Path) -> Result<Self> {
        let action = || format!("cannot watch {}", dir.display());
        let mask = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
        mask.thread_block().context(action)?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let changes = Self {
            dir: dir.to_owned(),
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)
                .context(action)?,
            signals: SignalFd::with_flags(&mask, flags).context(action)?,
            open: BTreeSet::new(),
        };
        changes.renew().context(action)?;
        Ok(changes)
    }

    /// Watches whatever directory has the name now.
    fn renew(&self) -> nix::Result<()> {
        let written = Flags::IN_MODIFY | Flags::IN_CLOSE_WRITE | Flags::IN_ATTRIB;
        let named = Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE | Flags::IN_MOVE_SELF;
        self.inotify.add_watch(&self.dir, written | named | Flags::IN_ONLYDIR).map(drop)
    }

    /// Whether a program is in the middle of writing this file.
    pub(super) fn is_open(&self, file: &Path) -> bool {
        file.file_name().is_some_and(|name| self.open.contains(name))
    }

    /// Waits for up to `timeout`, and after a change until the directory has settled.
    pub(super) fn wait(&mut self, timeout: Duration) -> Wake {
        // While the directory is missing, each reading of it says so.
        let _ = self.renew();
        let mut wake = self.next(timeout);
        let start = Instant::now();
        while wake == Wake::Changed && start.elapsed() < PATIENCE {
            match self.next(SETTLE) {
                Wake::Timeout => break,
                other => wake = other,
            }
        }
        wake
    }

    /// Waits for one change that matters, or one signal. SIGHUP counts as a change.
    fn next(&mut self, timeout: Duration) -> Wake {
        let deadline = Instant::now() + timeout;
        loop {
            match self.signals.read_signal() {
                Ok(Some(signal)) if signal.ssi_signo == Signal::SIGHUP as u32 => {
                    return Wake::Changed;
                }
                Ok(Some(_)) => return Wake::Stop,
                _ => {}
            }
            if !self.take().is_empty() {
                return Wake::Changed;
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Wake::Timeout;
            };
            let left = PollTimeout::try_from(left + Duration::from_millis(1));
            let sources = [self.inotify.as_fd(), self.signals.as_fd()];
            let mut sources = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let _ = poll(&mut sources, left.unwrap_or(PollTimeout::MAX));
        }
    }

    /// The names that have changed since the last look. An empty one stands for any.
    pub(super) fn take(&mut self) -> BTreeSet<OsString> {
        let events = self.inotify.read_events().unwrap_or_default();
        events.into_iter().filter_map(|event| self.note(event)).collect()
    }

    fn note(&mut self, InotifyEvent { mask, name, .. }: InotifyEvent) -> Option<OsString> {
        let Some(name) = name else {
            // The queue overflowed or the directory went, so a close may have been missed.
            self.open.clear();
            return Some(OsString::new());
        };
        if !input::is_manifest(&name) {
            // A directory that is itself a config volume changes by the renaming of this link.
            return (name == "..data").then(OsString::new);
        }
        if mask.contains(Flags::IN_MODIFY) {
            self.open.insert(name.clone());
        } else if mask.intersects(Flags::IN_CLOSE_WRITE | Flags::IN_DELETE | Flags::IN_MOVE) {
            self.open.remove(&name);
        }
        Some(name)
    }
}
