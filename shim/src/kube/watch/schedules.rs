//! When each CronJob last ran. A pod's record is collected long before the next run, so this is
//! kept apart, as `schedules/HASH` in the data directory for each watched directory. It is stored data.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use podrun_runtime::record::Time;
use podrun_runtime::spec::PodName;
use podrun_runtime::{Context, Runtime, report};

use super::notes::key_of;

pub(super) struct Schedules {
    file: PathBuf,
    /// By `NAMESPACE/NAME`, the time for which each last ran, or else when it was first seen.
    last: BTreeMap<String, Time>,
}

impl Schedules {
    /// With a file that is missing or damaged, each CronJob waits for its next time.
    pub(super) fn load(runtime: &Runtime, watched: &Path) -> Self {
        let file = runtime.settings().dir.join("schedules").join(key_of(watched));
        let json = std::fs::read(&file).unwrap_or_default();
        Self { last: serde_json::from_slice(&json).unwrap_or_default(), file }
    }

    /// The time up to which `name` owes no run.
    pub(super) fn last(&mut self, name: &PodName, now: Time) -> Time {
        match self.last.get(&name.to_string()) {
            // A later time comes from a clock that was wrong, and would hold back every run.
            Some(last) if *last <= now + chrono::TimeDelta::days(1) => *last,
            _ => {
                self.set(name, now);
                now
            }
        }
    }

    /// Notes a run that a pod's record shows, in case its watcher was killed before it could.
    pub(super) fn catch_up(&mut self, name: &PodName, run: Time, now: Time) {
        if self.last(name, now) < run && run <= now {
            self.set(name, run);
        }
    }

    pub(super) fn set(&mut self, name: &PodName, time: Time) {
        self.last.insert(name.to_string(), time);
        self.save();
    }

    /// Forgets every CronJob but these.
    pub(super) fn keep_only(&mut self, names: &BTreeSet<String>) {
        let count = self.last.len();
        self.last.retain(|name, _| names.contains(name));
        if self.last.len() < count {
            self.save();
        }
    }

    fn save(&self) {
        let failed = || format!("cannot note the runs of CronJobs in {}", self.file.display());
        self.write().context(failed).unwrap_or_else(report::warning);
    }

    fn write(&self) -> io::Result<()> {
        let directory = self.file.parent().unwrap_or(&self.file);
        std::fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&serde_json::to_vec(&self.last)?)?;
        file.as_file().sync_all()?;
        file.persist(&self.file)?;
        std::fs::File::open(directory)?.sync_all()
    }
}
