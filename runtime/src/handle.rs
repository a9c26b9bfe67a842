//! A pod, seen from outside its supervisor.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::image::Image;
use crate::record::PodRecord;
use crate::spec::{Container, FileContent, Name, Pod, Resources};

/// A pod's record as it was last read, and the requests that can be made of the pod.
///
/// Every method blocks, and may be called from several threads. One that needs the supervisor
/// fails with [`ErrorKind::WrongState`](crate::ErrorKind::WrongState) once the pod has ended.
#[derive(Clone, Debug)]
pub struct PodHandle {
    record: PodRecord,
}

/// A command to run in a running container, with its user, confinement and cgroup.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exec {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Variables, beside the container's.
    pub environment: Vec<(String, String)>,
    /// Gives it an input. Otherwise it reads `/dev/null`.
    pub stdin: bool,
    /// Gives it a terminal, of so many rows and columns.
    pub terminal: Option<(u16, u16)>,
}

/// The far ends of a process's standard streams.
#[derive(Debug, Default)]
pub struct Streams {
    /// Write to it. Closing it ends the input, except on a terminal.
    pub stdin: Option<OwnedFd>,
    /// Read from it. On a terminal the end of the output shows as `EIO`.
    pub stdout: Option<OwnedFd>,
    /// Read from it. A terminal has none.
    pub stderr: Option<OwnedFd>,
    /// The terminal's master, for setting its size.
    pub terminal: Option<OwnedFd>,
}

/// A command that is running in a container. Dropping this kills it.
#[derive(Debug)]
pub struct Session {}

impl Session {
    /// Sends the command a signal.
    pub fn signal(&self, _signal: i32) -> Result<()> {
        unimplemented!()
    }

    /// Waits for the command's exit status, or 128 plus the signal that ended it.
    pub fn wait(&self) -> Result<u8> {
        unimplemented!()
    }
}

/// Becomes readable when [`Session::wait`] would not block.
impl std::os::fd::AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        unimplemented!()
    }
}

/// What a pod and its running containers use.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// The whole pod.
    pub pod: Usage,
    /// Each running container.
    pub containers: BTreeMap<Name, Usage>,
}

/// What one cgroup uses. A figure whose controller the cgroup lacks is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// CPU time since it was made.
    pub cpu: Duration,
    /// Bytes of memory, caches included.
    pub memory: u64,
    /// Those bytes less the inactive file cache.
    pub working_set: u64,
    /// Bytes of anonymous memory.
    pub rss: u64,
    /// Page faults.
    pub page_faults: u64,
    /// Page faults that read from disk.
    pub major_page_faults: u64,
    /// Processes and threads.
    pub pids: u64,
}

impl PodHandle {
    /// The record as it was last read. A pod whose supervisor is gone shows as exited.
    pub fn record(&self) -> &PodRecord {
        &self.record
    }

    /// Reads the record again, and says whether it changed. If it has not, this costs two system
    /// calls. Fails with `NotFound` once the pod has been removed.
    pub fn refresh(&mut self) -> Result<bool> {
        unimplemented!()
    }

    /// The directory in which a file is written whenever the record changes, and closed when the
    /// supervisor ends, for a caller that watches many pods with inotify.
    pub fn directory(&self) -> PathBuf {
        unimplemented!()
    }

    /// Waits until `condition` holds or the pod has ended. Returns false if the time ran out.
    pub fn wait_until(
        &mut self,
        _timeout: Option<Duration>,
        _condition: impl Fn(&PodRecord) -> bool,
    ) -> Result<bool> {
        unimplemented!()
    }

    /// The pod that [`Runtime::prepare`](crate::Runtime::prepare) stored, to adjust and run.
    pub fn prepared(&self) -> Result<Pod> {
        unimplemented!()
    }

    /// Stops the pod, and waits until it has ended. `grace` replaces the containers' own periods;
    /// zero kills them at once. A pod that has ended is left as it is, but for releasing what a
    /// dead supervisor left behind.
    pub fn stop(&self, _grace: Option<Duration>) -> Result<()> {
        unimplemented!()
    }

    /// Deletes a pod that is not running, with all that it holds.
    pub fn remove(&self) -> Result<()> {
        unimplemented!()
    }

    /// Checks a container and adds it to the pod, without starting it.
    pub fn create_container(&self, _container: Container, _image: &Image) -> Result<()> {
        unimplemented!()
    }

    /// Starts a container that was created. If that fails, it is recorded as exited.
    pub fn start_container(&self, _name: &Name) -> Result<()> {
        unimplemented!()
    }

    /// Signals a container, kills it after `grace`, and waits until its exit is recorded. One that
    /// is not running is left as it is.
    pub fn stop_container(&self, _name: &Name, _grace: Duration) -> Result<()> {
        unimplemented!()
    }

    /// Kills a container and forgets it. This also works after the pod has ended.
    pub fn remove_container(&self, _name: &Name) -> Result<()> {
        unimplemented!()
    }

    /// Changes those limits of a container that are set in `resources`.
    pub fn update_resources(&self, _name: &Name, _resources: Resources) -> Result<()> {
        unimplemented!()
    }

    /// Replaces the content of a [`Files`](crate::spec::VolumeKind::Files) volume, all at once.
    pub fn update_volume(
        &self,
        _name: &Name,
        _files: BTreeMap<PathBuf, FileContent>,
    ) -> Result<()> {
        unimplemented!()
    }

    /// Opens a running container's log file again, after the caller has renamed it.
    pub fn reopen_log(&self, _name: &Name) -> Result<()> {
        unimplemented!()
    }

    /// Starts a command in a running container.
    pub fn exec(&self, _name: &Name, _exec: Exec) -> Result<(Session, Streams)> {
        unimplemented!()
    }

    /// Connects to a running container's own streams. Its output ends when it does.
    pub fn attach(&self, _name: &Name, _stdin: bool) -> Result<Streams> {
        unimplemented!()
    }

    /// The pod's network namespace, or `None` if it uses the host's.
    pub fn network_namespace(&self) -> Result<Option<OwnedFd>> {
        unimplemented!()
    }

    /// What the pod uses now.
    pub fn stats(&self) -> Result<Stats> {
        unimplemented!()
    }

    /// The bytes and the inodes that a container has written to its root file system.
    pub fn disk_usage(&self, _name: &Name) -> Result<(u64, u64)> {
        unimplemented!()
    }

    /// Reads a container's log from its oldest line that is still kept.
    pub fn logs(&self, _name: &Name) -> Result<crate::logs::Reader> {
        unimplemented!()
    }
}
