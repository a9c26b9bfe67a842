//! The watcher's loop: compares the directory with the pods, and starts a job for each difference.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use podrun_runtime::record::PodState;
use podrun_runtime::spec::{Name, PodId, PodName};
use podrun_runtime::{Context, Error, PodHandle, Result, host, logging, notify, report};

use super::changes::{Changes, Wake};
use super::directory::Directory;
use super::events::Monitor;
use super::existing::Existing;
use super::job::{Goal, Job, Worker};
use super::notes::Notes;
use super::plan::{self, Action, Plan, Start};
use super::presence;
use super::reader::Reader;
use super::schedules::Schedules;
use crate::cli::Installation;
use crate::kube::digest::Volumes;
use crate::kube::node::Node;

/// How often the directory is read without a reason, as a kubelet does: for a pod that failed to
/// start or was killed, and for a file behind a link.
const RESYNC_PERIOD: Duration = Duration::from_secs(20);
/// How often the pods' records are checked for events.
const IDLE_TICK: Duration = Duration::from_millis(500);
/// How often running jobs are checked for their end.
const BUSY_TICK: Duration = Duration::from_millis(50);
/// How soon the directory is read again if it changed while it was being read.
const REREAD_DELAY: Duration = Duration::from_millis(300);
/// systemd is told that the watcher is ready once its first jobs have ended, or after this long.
const READY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long jobs have to end when the watcher stops.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Watches the one directory in `paths`, until a signal ends that.
pub(in crate::kube) fn run(
    installation: &Installation,
    paths: &[PathBuf],
    node: &Node,
    namespace: &str,
) -> Result<ExitCode> {
    let dir: PathBuf = match paths {
        [dir] if dir.is_dir() => {
            std::path::absolute(dir).context(|| dir.display())?.components().collect()
        }
        _ => return Err(Error::invalid("--watch takes one directory, which must exist")),
    };
    host::require_root()?;
    host::protect_from_oom_killer();
    logging::run_as_service();
    crate::cli::image::preload(installation)?;
    let _presence = presence::announce(&dir);
    let mut watcher = Watcher {
        worker: Worker { installation: installation.clone(), monitor: Monitor::default() },
        changes: Changes::new(&dir)?,
        reader: Reader::default(),
        schedules: Schedules::load(&installation.runtime, &dir),
        dir,
        node,
        namespace,
        next_resync: Instant::now(),
        jobs: BTreeMap::new(),
        deferred: BTreeSet::new(),
        volumes: BTreeMap::new(),
        file_messages: BTreeSet::new(),
        pod_errors: BTreeMap::new(),
    };
    watcher.watch();
    watcher.cancel_jobs();
    Ok(ExitCode::SUCCESS)
}

struct Watcher<'a> {
    worker: Worker,
    changes: Changes,
    reader: Reader,
    schedules: Schedules,
    dir: PathBuf,
    node: &'a Node,
    namespace: &'a str,
    next_resync: Instant,
    /// A pod has one job at a time.
    jobs: BTreeMap<PodName, Job>,
    /// Pods that were skipped because they had a job. Each is looked at again when its job ends.
    deferred: BTreeSet<PodName>,
    /// What each pod's volumes were last set to.
    volumes: BTreeMap<PodId, Volumes>,
    /// What the last reading reported about the files, which is not repeated.
    file_messages: BTreeSet<String>,
    /// Each pod's last error, which is not repeated either.
    pod_errors: BTreeMap<PodName, String>,
}

/// Which pods a comparison may act on.
enum Scope {
    All,
    /// Acting on the others too would let two failing pods trigger each other's retries for ever.
    Only(BTreeSet<PodName>),
}

impl Watcher<'_> {
    fn watch(&mut self) {
        let began = Instant::now();
        let mut is_ready = false;
        loop {
            let had_jobs = !self.jobs.is_empty();
            let due = self.collect_finished_jobs();
            if Instant::now() >= self.next_resync || self.reader.has_late_answer() {
                self.next_resync = Instant::now() + RESYNC_PERIOD;
                self.sync(&Scope::All);
            } else if !due.is_empty() {
                self.sync(&Scope::Only(due));
            }
            self.worker.monitor.report_events();

            let is_idle = self.jobs.is_empty();
            let becomes_ready = !is_ready && (is_idle || began.elapsed() >= READY_TIMEOUT);
            // A pull replaces the status with its progress, so the status is set again after jobs.
            if becomes_ready || (had_jobs && is_idle) {
                let status = format!("Watching {}", self.dir.display());
                notify::send(&[("READY", "1"), ("STATUS", &report::printable(&status))]);
                is_ready = true;
            }
            match self.changes.wait(if is_idle { IDLE_TICK } else { BUSY_TICK }) {
                Wake::Timeout => {}
                Wake::Changed => self.next_resync = Instant::now(),
                Wake::Stop => return,
            }
        }
    }

    /// Applies the directory, and reports what is new to say about its files.
    fn sync(&mut self, scope: &Scope) {
        let messages = match self.apply_directory(scope) {
            Ok(messages) => messages,
            Err(error) => vec![format!("error: {error:#}")],
        };
        for message in &messages {
            if !self.file_messages.contains(message) {
                report::line(message);
            }
        }
        self.file_messages = messages.into_iter().collect();
    }

    /// Returns the messages about the files.
    fn apply_directory(&mut self, scope: &Scope) -> Result<Vec<String>> {
        let directory = Directory::read(&self.dir, &mut self.reader, &mut self.changes)?;
        if directory.changed_meanwhile {
            self.next_resync = Instant::now() + REREAD_DELAY;
        }
        let pods = self.own_pods()?;
        let existing = self.existing(&pods)?;
        let Plan { actions, next_chance } =
            plan::compare(&directory, &existing, &mut self.schedules, self.namespace, self.node)?;
        if let Some(time) = next_chance {
            self.next_resync = self.next_resync.min(Instant::now() + time);
        }
        self.volumes.retain(|id, _| pods.values().any(|pod| pod.record().id == *id));
        self.pod_errors.retain(|name, _| actions.contains_key(name));
        let leaving = self.volumes_of_leaving_pods(&actions, &pods);
        for (name, action) in actions {
            // A workload that has been renamed must not share its data with its former self.
            if let Action::Start(start) = &action
                && start
                    .request
                    .options
                    .named_volumes
                    .values()
                    .any(|it| leaving.contains(&(&*name.namespace, it)))
            {
                continue;
            }
            if let Scope::Only(names) = scope
                && !names.contains(&name)
            {
                continue;
            }
            self.act(&name, action, pods.get(&name));
        }
        Ok(directory.messages())
    }

    /// The named volumes of the pods that are to be removed. A removal's end brings another sync.
    fn volumes_of_leaving_pods<'p>(
        &self,
        actions: &BTreeMap<PodName, Action>,
        pods: &'p BTreeMap<PodName, PodHandle>,
    ) -> BTreeSet<(&'p str, &'p Name)> {
        let mut volumes = BTreeSet::new();
        for (name, pod) in pods {
            let is_being_removed =
                self.jobs.get(name).is_some_and(|job| matches!(job.goal, Goal::Remove));
            if is_being_removed || matches!(actions.get(name), Some(Action::Remove)) {
                volumes.extend(
                    pod.record().volumes.iter().map(|it| (it.namespace.as_str(), &it.name)),
                );
            }
        }
        volumes
    }

    /// The pods that were started from this directory. Their events are reported from now on.
    fn own_pods(&self) -> Result<BTreeMap<PodName, PodHandle>> {
        let mut pods = BTreeMap::new();
        for pod in self.worker.installation.runtime.pods()? {
            let is_ours = Notes::read(&pod.record().notes).dir == self.dir.to_string_lossy();
            if is_ours && let Some(name) = pod.record().name.clone() {
                // A job adds the pod that it starts, so that its first events are reported too.
                if !self.jobs.contains_key(&name) {
                    self.worker.monitor.adopt(&pod);
                }
                pods.insert(name, pod);
            }
        }
        Ok(pods)
    }

    /// What to compare the files with: the pod that a job is starting, or else the one that exists,
    /// or else the last good version.
    fn existing(&self, pods: &BTreeMap<PodName, PodHandle>) -> Result<BTreeMap<PodName, Existing>> {
        let mut existing = BTreeMap::new();
        for (name, pod) in pods {
            existing.insert(name.clone(), Existing::of_record(pod.record()));
        }
        for (name, job) in &self.jobs {
            if let Goal::Start { pod, .. } = &job.goal {
                existing.insert(name.clone(), Existing::clone(pod));
            }
        }
        for (name, notes) in self.worker.installation.runtime.good_versions()? {
            let notes = Notes::read(&notes);
            if notes.dir == self.dir.to_string_lossy() {
                existing.entry(name).or_insert(Existing::stored(notes)?).has_good_version = true;
            }
        }
        Ok(existing)
    }

    fn act(&mut self, name: &PodName, action: Action, pod: Option<&PodHandle>) {
        if let Some(job) = self.jobs.get(name) {
            if matches!(action, Action::Start(_) | Action::Remove) {
                job.cancel();
            }
            self.deferred.insert(name.clone());
            return;
        }
        match self.start_job(name, action, pod) {
            Ok(Some(job)) => {
                self.jobs.insert(name.clone(), job);
            }
            Ok(None) => {}
            Err(error) => self.report_failure(name, &error),
        }
    }

    /// Returns `None` if there is nothing to do.
    fn start_job(
        &self,
        name: &PodName,
        action: Action,
        pod: Option<&PodHandle>,
    ) -> Result<Option<Job>> {
        let worker = self.worker.clone();
        let job = match (action, pod) {
            (Action::Start(start), old) => {
                worker.start(name, self.with_notes(*start), old.cloned())?
            }
            (Action::Adopt(start), Some(pod)) => {
                worker.adopt(pod, self.with_notes(*start).request)?
            }
            (Action::Revive, _) => worker.revive(name)?,
            (Action::Keep { volumes, update }, Some(pod))
                if pod.record().state == PodState::Running =>
            {
                let known = self.volumes.get(&pod.record().id);
                if volumes.is_empty() || known == Some(&volumes) {
                    return Ok(None);
                }
                worker.update_volumes(name, pod, volumes, known, update)?
            }
            (Action::Remove, pod) => worker.remove(name, pod.cloned())?,
            _ => return Ok(None),
        };
        Ok(Some(job))
    }

    fn with_notes(&self, mut start: Start) -> Start {
        start.notes.dir = self.dir.to_string_lossy().into_owned();
        start.request.pod.sandbox.notes = start.notes.to_json();
        start
    }

    /// Takes the outcome of each job that has ended. Returns the deferred pods among them.
    fn collect_finished_jobs(&mut self) -> BTreeSet<PodName> {
        let finished: Vec<_> = self.jobs.extract_if(.., |_, job| job.is_finished()).collect();
        let mut due = BTreeSet::new();
        for (name, job) in finished {
            match job.outcome() {
                Ok(goal) => {
                    self.pod_errors.remove(&name);
                    self.record_success(&name, goal);
                }
                Err(error) => self.report_failure(&name, &error),
            }
            if self.deferred.remove(&name) {
                due.insert(name);
            }
        }
        due
    }

    /// `goal` is `None` for a job that was cancelled.
    fn record_success(&mut self, name: &PodName, goal: Option<Goal>) {
        match goal {
            Some(Goal::Start { pod, volumes }) => {
                self.volumes.insert(pod.id, volumes);
                if let Some(time) = pod.notes.due {
                    self.schedules.set(name, time);
                }
            }
            // The pod's volumes have still to be brought up to date.
            Some(Goal::GoodVersion) => {
                self.deferred.insert(name.clone());
            }
            Some(Goal::UpdateVolumes { id, volumes }) => {
                self.volumes.insert(id, volumes);
            }
            // A pod that has failed to start may have wanted one of this one's ports.
            Some(Goal::Remove) => self.next_resync = Instant::now(),
            None => {}
        }
    }

    fn report_failure(&mut self, name: &PodName, error: &Error) {
        let message = format!("{error:#}");
        if self.pod_errors.get(name) != Some(&message) {
            log::error!(pod:% = name; "{message}");
            self.pod_errors.insert(name.clone(), message);
        }
    }

    /// A job that outlasts the wait is abandoned, and the next watcher does its work again.
    fn cancel_jobs(&mut self) {
        for job in self.jobs.values() {
            job.cancel();
        }
        let began = Instant::now();
        while began.elapsed() < EXIT_TIMEOUT && !self.jobs.values().all(Job::is_finished) {
            std::thread::sleep(BUSY_TICK);
        }
        // A CronJob's run that has just started must be noted before `gc` takes its pod.
        self.collect_finished_jobs();
        log::logger().flush();
    }
}
