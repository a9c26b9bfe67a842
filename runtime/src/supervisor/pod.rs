//! A pod from its last checks to its clean-up.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use chrono::Utc;
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};

use super::console::Console;
use super::recorder::Recorder;
use super::running::{Supervisor, Surroundings};
use super::start_request::StartRequest;
use super::versioning::{FailedUpdate, Versioning};
use super::{notify, signal_facts, update};
use crate::cgroup::{self, Cgroup, Needs, Placement};
use crate::container::Inherited;
use crate::diagnostics::{Context, Deadline, Error, ErrorKind, Result, logging, report, timing};
use crate::host::{self, CgroupVersion};
use crate::image::Image;
use crate::plan::{Planner, PodPlan};
use crate::sandbox::{Leases, Sandbox, network, pick_ids, release, take_named_volumes};
use crate::spec::{Driver, Notifier, Pod};
use crate::state::record::{PodRecord, PodState};
use crate::state::{Claim, DataDir, PodDir};

/// The most sockets that are taken from systemd.
const MOST_SOCKETS: u32 = 1024;

/// What a pod holds until it has been released, however far it got.
struct Held {
    claim: Claim,
    recorder: Recorder,
    console: Console,
    placement: Option<Placement>,
    /// The connections of callers who wait for the release.
    waiting: Vec<UnixStream>,
    named_volumes: Leases,
}

/// What is to follow a pod.
#[derive(Debug, Default)]
pub(super) struct Sequel {
    /// Set if the pod was on trial, and has ended without being told to.
    pub(super) failed_update: Option<FailedUpdate>,
    /// Why podrun gave up on it.
    pub(super) failure: Option<String>,
}

/// Runs the pod, and returns its status once all that it held is free. `parent` is taken once it
/// has been told that the pod runs.
pub(super) fn run(
    request: &StartRequest,
    leases: Vec<OwnedFd>,
    parent: &mut Option<UnixStream>,
    sequel: &mut Sequel,
) -> Result<u8> {
    let is_detached = parent.is_some();
    let rules = request.spec.pod.rules();
    let planner = Planner {
        policy: &request.policy,
        cni: &request.cni,
        relays_notifications: rules.notifier == Notifier::Apps && notify::is_wanted(),
        deadline: &Deadline::default(),
    };
    let inherited = prepare_process(request, is_detached, planner.relays_notifications);
    let data = DataDir::open(&request.data_dir)?;
    let images = open_images(&data, &request.images)?;
    drop(leases);
    let mut spec = request.spec.clone();
    let _picked_ids = pick_ids(&mut spec)?;
    let plan = planner.plan(spec, &images, &data.images())?;
    let dir = data.pod(&plan.pod.id);
    if let Some(networks) = &plan.sandbox.network {
        network::check_ports(networks, &dir, &plan.pod)?;
    }
    for warning in &plan.warnings {
        report::warning(warning);
    }
    let uuid_file = request.uuid_file.as_deref().map(check_uuid_file).transpose()?;
    let _ = rustix::process::chdir("/");
    timing::phase("checks");

    // From here on the host changes. These steps can be long, and are safe to kill.
    data.create()?;
    update::make_way(&data, request)?;
    let name_lock = match &plan.pod.sandbox.name {
        Some(name) if rules.has_exclusive_name => Some(release::take_name(&data, name, dir.id())?),
        _ => None,
    };
    sequel.failed_update = Versioning::new(request).failed_update();
    update::forget_unrelated_versions(&data, request);
    let named_volumes = take_named_volumes(&data, &plan, &images)?;

    // From here on a signal stops the pod in good order.
    let signals = signal_facts::collect()?;
    let console = Console::new(&plan.pod, is_detached, request.is_one_of_several);
    let mut record = PodRecord::of(&plan.pod, &images);
    for (container, planned) in record.containers.iter_mut().zip(&plan.containers) {
        container.set_options(&planned.options);
    }
    record.volumes = plan.sandbox.named_volumes.values().cloned().collect();
    record.is_on_trial = request.fallback.is_some();
    record.outlasts_gc = request.spec.options.update.as_ref().is_some_and(|it| it.outlasts_gc);
    record.rollback.clone_from(&request.rollback);
    let mut held = Held::take(&dir, record, console, named_volumes)?;
    if is_detached {
        logging::write_to_file(dir.runtime_log());
    }
    let surroundings = Surroundings { request, data: &data, planner, signals: &signals, inherited };
    let outcome = write_uuid(uuid_file.as_deref(), &plan.pod)
        .and_then(|()| held.supervise(surroundings, plan, images, parent, sequel));
    sequel.failure.clone_from(&held.recorder.pod().failure);

    // A kubelet knows nothing of a sandbox that failed, so it would never remove one.
    let is_unwanted = (request.remove && sequel.failed_update.is_none())
        || (rules.driver == Driver::Caller && outcome.is_err());
    held.release(&outcome, is_unwanted).unwrap_or_else(report::warning);
    drop(held.named_volumes);
    drop(name_lock);
    drop(held.claim);
    drop(held.waiting);
    held.console.finish(&signals);
    outcome
}

impl Held {
    /// Takes the directory of a new pod, or of one that has been prepared.
    fn take(
        dir: &PodDir,
        mut record: PodRecord,
        console: Console,
        named_volumes: Leases,
    ) -> Result<Self> {
        let claim = if dir.path().exists() {
            let claim = dir.claim()?;
            let earlier = dir.read()?.pod;
            if earlier.state != PodState::Prepared {
                let message = format!("pod {} has run already", dir.id());
                return Err(Error::new(ErrorKind::WrongState, message));
            }
            record.created = earlier.created;
            claim
        } else {
            dir.create()?
        };
        claim.supervise()?;
        record.pid = Some(rustix::process::getpid().as_raw_pid());
        let journal = claim.journal().inspect_err(|_| drop(release::delete(&claim)))?;
        let recorder = Recorder::new(journal, record);
        Ok(Self { claim, recorder, console, placement: None, waiting: Vec::new(), named_volumes })
    }

    /// Makes the pod's cgroup and its sandbox, and runs the loop.
    fn supervise(
        &mut self,
        surroundings: Surroundings<'_>,
        plan: PodPlan,
        images: Vec<Image>,
        parent: &mut Option<UnixStream>,
        sequel: &mut Sequel,
    ) -> Result<u8> {
        let placement = find_placement(surroundings.data, &plan.pod, parent.is_some())?;
        let placement = self.placement.insert(placement);
        let cgroup = placement.group(&plan.pod.id).laid_out_for(&plan.pod);
        // It is recorded before it is made, so that it is found after any crash.
        self.recorder.set_cgroup(cgroup.paths().clone());
        self.recorder.write()?;
        timing::phase("record");
        if !cgroup.is_its_containers() {
            placement.create(&cgroup)?;
            cgroup.limit(&plan.sandbox.resources)?;
        }
        timing::phase("pod cgroup");

        let sandbox =
            Sandbox::create(plan.sandbox, self.claim.dir.clone(), cgroup, &self.named_volumes)?;
        let mut supervisor =
            Supervisor::new(surroundings, sandbox, &mut self.recorder, &mut self.console, parent)?;
        supervisor.anchor = placement.anchor();
        for (container, image) in plan.containers.into_iter().zip(images) {
            image.note_use();
            supervisor.add_app(container, Rc::new(image))?;
        }
        supervisor.run(&mut self.waiting, &mut sequel.failed_update)
    }

    /// Frees all that the pod holds, and records its end or deletes it.
    fn release(&mut self, outcome: &Result<u8>, is_unwanted: bool) -> Result<()> {
        self.recorder.pod_mut().set_ready(false);
        if !is_unwanted {
            // The containers' statuses must not wait for a plugin or a large deletion.
            self.recorder.save();
        }
        let cgroup = Cgroup::recorded(self.recorder.stored());
        let released = release::release(&self.claim, cgroup.as_ref(), &Deadline::default());
        self.placement = None;
        if is_unwanted && released.is_ok() {
            return release::delete(&self.claim);
        }

        let record = self.recorder.pod_mut();
        record.abandon();
        record.finished = Some(Utc::now());
        match outcome {
            Ok(status) => record.exit_status = Some(*status),
            Err(error) => {
                record.exit_status = Some(error.exit_status());
                record.failure = Some(error.to_string());
            }
        }
        let written = self.recorder.write();
        if !self.recorder.has_record() {
            // It never started, and would be listed as a blank.
            return release::delete(&self.claim);
        }
        written?;
        self.recorder.flush()?;
        released
    }
}

/// Readies this process for its work, and notes what its containers are to inherit instead.
fn prepare_process(request: &StartRequest, is_detached: bool, feeds_watchdog: bool) -> Inherited {
    // Each layer and each volume is a descriptor during a start.
    let open_files = rustix::process::getrlimit(Resource::Nofile);
    let raised = Rlimit { current: open_files.maximum, ..open_files };
    let _ = rustix::process::setrlimit(Resource::Nofile, raised);
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    rustix::process::umask(Mode::from_raw_mode(0o022));

    // A unit's `OOMScoreAdjust` is for the pod in its foreground. The watcher's and the CRI
    // server's are their own.
    let oom_score = if is_detached { request.oom_score.max(0) } else { request.oom_score };
    Inherited { open_files, oom_score, sockets: socket_count(), feeds_watchdog }
}

/// How many sockets systemd has passed to this process.
fn socket_count() -> i32 {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
    if number("LISTEN_PID") != Some(std::process::id()) {
        return 0;
    }
    number("LISTEN_FDS").unwrap_or(0).min(MOST_SOCKETS) as i32
}

fn open_images(data: &DataDir, ids: &[String]) -> Result<Vec<Image>> {
    let store = data.images();
    let mut images = Vec::new();
    for id in ids {
        let gone = || Error::new(ErrorKind::NotFound, format!("the image {id} has been removed"));
        images.push(store.peek(id)?.ok_or_else(gone)?);
    }
    Ok(images)
}

/// Fails unless the file's directory exists. Returns its absolute path.
fn check_uuid_file(path: &Path) -> Result<PathBuf> {
    let flag = || format!("--uuid-file-save {}", path.display());
    let absolute = std::path::absolute(path).context(flag)?;
    File::open(absolute.parent().unwrap_or(&absolute))
        .context(flag)
        .map_err(|error| error.with_help("create the directory that it is in"))?;
    Ok(absolute)
}

fn write_uuid(path: Option<&Path>, pod: &Pod) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    fs::write(path, pod.id.as_str()).context(|| format!("--uuid-file-save {}", path.display()))
}

/// Finds the place of the pod's cgroup, and clears away what earlier pods there left running.
fn find_placement(data: &DataDir, pod: &Pod, is_detached: bool) -> Result<Placement> {
    if is_detached && host::has_systemd() {
        cgroup::detach_supervisor(&pod.id)?;
    } else if let Some((unit, invocation)) = cgroup::calling_service() {
        let cleared = release::clear_earlier_runs(data, &unit, &invocation, &pod.id);
        cleared.unwrap_or_else(report::warning);
    }
    let version = CgroupVersion::of_host()?;
    let needs = Needs::of(pod, version);
    let placement = Placement::find(&pod.id, &pod.sandbox.cgroup_parent, needs, version)?;
    release::release_neighbours(data, &placement);
    Ok(placement)
}
