//! The slow work on one pod, each piece on a thread of its own.

use std::thread::{self, JoinHandle};

use podrun_runtime::record::PodState;
use podrun_runtime::spec::{PodId, PodName, Update};
use podrun_runtime::{Context, Deadline, Error, ErrorKind, PodHandle, Result, RunOptions, report};

use super::events::Monitor;
use super::existing::Existing;
use super::plan::Start;
use crate::cli::{Installation, Request};
use crate::kube::digest::Volumes;

/// What a job will have achieved if it succeeds.
pub(super) enum Goal {
    Start {
        pod: Box<Existing>,
        volumes: Volumes,
    },
    /// The last good version is stored, or has started.
    GoodVersion,
    UpdateVolumes {
        id: PodId,
        volumes: Volumes,
    },
    Remove,
}

/// Work that has been started.
pub(super) struct Job {
    pub(super) goal: Goal,
    /// It has no time limit, and passes only when it is cancelled.
    deadline: Deadline,
    thread: JoinHandle<Result<()>>,
}

impl Job {
    fn spawn(
        goal: Goal,
        work: impl FnOnce(&Deadline) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let deadline = Deadline::default();
        let shared = deadline.clone();
        let thread = thread::Builder::new().spawn(move || work(&shared));
        Ok(Self { goal, deadline, thread: thread.context(|| "cannot start a thread")? })
    }

    /// Ends a check, a pull or an update early. A pod that has begun to stop or start finishes that.
    pub(super) fn cancel(&self) {
        if !matches!(self.goal, Goal::Remove) {
            self.deadline.cancel();
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// The goal that it reached, or `None` if a cancellation ended it first.
    pub(super) fn outcome(self) -> Result<Option<Goal>> {
        let was_cancelled = self.deadline.check().is_err();
        match self.thread.join() {
            Ok(Ok(())) => Ok(Some(self.goal)),
            Ok(Err(error)) if was_cancelled && error.kind() == ErrorKind::TimedOut => Ok(None),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::failed("the work on this pod panicked")),
        }
    }
}

/// What every job needs. Each job takes a clone to its thread.
#[derive(Clone)]
pub(super) struct Worker {
    pub(super) installation: Installation,
    pub(super) monitor: Monitor,
}

impl Worker {
    /// Starts a pod in place of `old`.
    pub(super) fn start(self, name: &PodName, start: Start, old: Option<PodHandle>) -> Result<Job> {
        let Start { request, notes, volumes } = start;
        let is_scheduled = notes.is_scheduled;
        let name = name.clone();
        let file = notes.file.clone();
        let pod = Box::new(Existing::starting(&request, notes));
        Job::spawn(Goal::Start { pod, volumes }, move |deadline| {
            let pod = match self.replace(request, old.as_ref(), is_scheduled, deadline) {
                Ok(pod) => pod,
                Err(error) => {
                    // Otherwise a registry that is away at boot would leave the machine without it.
                    if deadline.check().is_ok() {
                        self.start_good_version(&name).unwrap_or_else(report::warning);
                    }
                    return Err(error);
                }
            };
            let verb = if old.is_some() && !is_scheduled { "restarted" } else { "started" };
            if pod.record().rollback.is_none() {
                log::info!(target: "event", pod:% = name; "{verb} from {file}");
            }
            self.monitor.add_started(pod);
            Ok(())
        })
    }

    /// Stores a running pod as the last good version of its name.
    pub(super) fn adopt(self, pod: &PodHandle, request: Request) -> Result<Job> {
        let pod = pod.clone();
        Job::spawn(Goal::GoodVersion, move |_| {
            self.installation
                .runtime
                .adopt_good_version(&pod, request.pod.with_options(request.options))
        })
    }

    pub(super) fn revive(self, name: &PodName) -> Result<Job> {
        let name = name.clone();
        Job::spawn(Goal::GoodVersion, move |_| self.start_good_version(&name))
    }

    /// Writes those of `volumes` that differ from `known`, which is what they were last set to.
    pub(super) fn update_volumes(
        self,
        name: &PodName,
        pod: &PodHandle,
        volumes: Volumes,
        known: Option<&Volumes>,
        update: Option<Update>,
    ) -> Result<Job> {
        let mut changed = volumes.clone();
        if let Some(known) = known {
            changed.retain(|volume, files| known.get(volume) != Some(files));
        }
        // An adopted pod's volumes are all written, though they have most likely not changed.
        let is_news = known.is_some();
        let name = name.clone();
        let pod = pod.clone();
        let goal = Goal::UpdateVolumes { id: pod.record().id.clone(), volumes };
        Job::spawn(goal, move |deadline| {
            if let Some(update) = update {
                pod.within(deadline).revise(update)?;
            }
            for (volume, files) in changed {
                pod.within(deadline).update_volume(&volume, files)?;
                if is_news {
                    log::info!(target: "event", pod:% = name; "updated the volume {volume}");
                }
            }
            Ok(())
        })
    }

    /// Stops and deletes a pod, with its stored versions.
    pub(super) fn remove(self, name: &PodName, pod: Option<PodHandle>) -> Result<Job> {
        let name = name.clone();
        Job::spawn(Goal::Remove, move |_| {
            let runtime = &self.installation.runtime;
            runtime.forget_versions(&name)?;
            let Some(pod) = pod else { return Ok(()) };
            self.stop(&pod)?;
            pod.remove()?;
            log::info!(target: "event", pod:% = name; "stopped, since no file defines it");
            // The pod may have stored itself while it was stopped.
            runtime.forget_versions(&name)
        })
    }

    /// Starts the last good version of `name`, if it has one and no pod of that name is running.
    fn start_good_version(&self, name: &PodName) -> Result<()> {
        let runtime = &self.installation.runtime;
        let is_running =
            runtime.find(&name.to_string()).is_ok_and(|it| it.record().state != PodState::Exited);
        if is_running || !runtime.good_versions()?.contains_key(name) {
            return Ok(());
        }
        let pod = runtime
            .spawn_good_version(name)
            .context(|| format!("pod {name}: its last good version"))?;
        log::warn!(pod:% = name; "started its last good version, since its file's cannot start");
        self.monitor.add_started(pod);
        Ok(())
    }

    /// The old pod is stopped only once the new one has passed its checks and has its images.
    fn replace(
        &self,
        request: Request,
        old: Option<&PodHandle>,
        is_scheduled: bool,
        deadline: &Deadline,
    ) -> Result<PodHandle> {
        let runtime = &self.installation.runtime;
        // Clients can look the names up while the images are pulled.
        runtime.reserve_services(&request.pod, &request.options.services)?;
        let (mut spec, images) = request.resolve(&self.installation.within(deadline))?;
        runtime.within(deadline).verify(&spec.pod, &images)?;
        deadline.check()?;
        if is_scheduled && let Some(old) = old {
            // A supervisor that waited for this would have no record yet, so the next watcher would
            // start the same run again.
            old.stop(None)?;
            deadline.check()?;
        } else if let Some(update) = &mut spec.options.update {
            // The new supervisor stops it, and so sees the update through if the watcher ends meanwhile.
            update.replaces = old.map(|old| old.record().id.clone());
        }
        match runtime.spawn(spec, &images, RunOptions::default()) {
            Err(error) if error.kind() == ErrorKind::Exists => {
                Err(error
                    .with_help("it was not started from this directory: stop it, or rename one"))
            }
            started => started,
        }
    }

    fn stop(&self, pod: &PodHandle) -> Result<()> {
        pod.stop(None)?;
        // The record is about to be deleted, and with it the containers' exit statuses.
        self.monitor.report_events();
        Ok(())
    }
}
