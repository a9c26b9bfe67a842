//! Ending a group's processes, and removing it. Only `destroy` waits.
//!
//! The processes in a pod's annex count as those of the pod's group.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::files;
use super::group::Cgroup;
use crate::diagnostics::{Context, Deadline, Error, ErrorKind, Result};
use crate::linux::Child;

/// How long killed processes may take to end, as one that is writing to a slow disk does.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);

impl Cgroup {
    /// Whether any process is in or beneath the group. A zombie does not count.
    pub(crate) fn has_processes(&self) -> bool {
        if self.is_its_containers() && self.annex().has_processes() {
            return true;
        }
        if let Some(path) = self.unified()
            && files::field(&files::read(path, "cgroup.events"), "populated") > 0
        {
            return true;
        }
        let mut groups = self.legacy().flat_map(|(_, path)| files::subtree(path));
        groups.any(|group| !files::members(&group).is_empty())
    }

    /// Sends `signal` once to every process in and beneath the group.
    pub(crate) fn signal(&self, signal: i32) {
        if self.is_its_containers() {
            self.annex().signal(signal);
        }
        // Every hierarchy lists the same processes.
        if let Some(path) = self.directories().next() {
            signal_subtree(path, signal);
        }
    }

    /// Kills every process in and beneath the group, and does not wait for them to end. On v1 one
    /// that is being forked can be missed, so repeat this until the group is empty.
    pub(crate) fn kill(&self) {
        if self.is_its_containers() {
            self.annex().kill();
        }
        if let Some(path) = self.unified()
            && files::write(path, "cgroup.kill", "1").is_err()
        {
            signal_subtree(path, libc::SIGKILL);
        }
        for (_, path) in self.legacy() {
            signal_subtree(path, libc::SIGKILL);
        }
    }

    /// Removes the group, with any that its workload made. Returns false if a process is in the way.
    pub(crate) fn try_remove(&self) -> Result<bool> {
        for path in self.directories() {
            match remove_subtree(path) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => return Ok(false),
                removed => removed.context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        Ok(true)
    }

    /// Kills every process in and beneath the group, waits for them to end, and removes it.
    pub(crate) fn destroy_within(&self, deadline: &Deadline) -> Result<()> {
        let deadline = deadline.at_most(KILL_TIMEOUT);
        let mut pause = Duration::from_micros(100);
        while !self.try_remove()? {
            self.kill();
            if deadline.check().is_err() {
                return Err(self.still_busy());
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(50));
        }
        Ok(())
    }

    fn still_busy(&self) -> Error {
        let path = self.directories().find(|path| path.exists()).unwrap_or(Path::new(""));
        let message = format!("cannot remove {}: a killed process has not ended", path.display());
        Error::new(ErrorKind::TimedOut, message)
            .with_help("it probably waits for a disk or a mount: look for state D in `ps axf`")
    }
}

fn remove_subtree(path: &Path) -> io::Result<()> {
    match remove_one(path) {
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
        removed => return removed,
    }
    for group in files::subtree(path).iter().rev() {
        remove_one(group)?;
    }
    Ok(())
}

fn remove_one(path: &Path) -> io::Result<()> {
    match std::fs::remove_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn signal_subtree(path: &Path, signal: i32) {
    for group in files::subtree(path) {
        // A number can pass to another process after it is read, so a process counts only if its
        // number is still listed once it is held. Batches bound the descriptors that this takes.
        for batch in files::members(&group).chunks(64) {
            let held: Vec<Child> = batch.iter().filter_map(|pid| Child::open(*pid).ok()).collect();
            let still_listed = files::members(&group);
            for process in held {
                if still_listed.contains(&process.pid) {
                    process.signal(signal);
                }
            }
        }
    }
}
