//! Starting a container: waiting until nothing is in its way, forking its launcher, and recording
//! how that went.

use chrono::Utc;

use super::app::{Phase, Run};
use super::output::Output;
use super::running::Supervisor;
use crate::container::{Inherited, Input, Launch, SharedPidNamespace, Started, Starting};
use crate::diagnostics::{Error, Result, report, timing};
use crate::lifecycle::Event;
use crate::plan::BindSource;
use crate::spec::{HookStage, Name, PidNamespace, Restart, Role};
use crate::state::record::{ContainerState, ExitReason};

/// What a kubelet shows for a container that could not start.
const KUBELET_START_ERROR: u8 = 128;

/// Whose PID namespace a container is in, once every reference has been followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pids {
    New,
    Host,
    Init,
    OfApp(usize),
}

impl Supervisor<'_> {
    /// Forks a launcher for each container that is due, and that has nothing in its way.
    pub(super) fn launch_due_containers(&mut self) {
        for index in 0..self.apps.len() {
            if !self.apps[index].is_start_due || self.must_wait(index) {
                continue;
            }
            self.apps[index].is_start_due = false;
            match self.launch(index) {
                Ok(starting) => self.apps[index].phase = Phase::Starting(starting),
                Err(error) => self.start_failed(index, error),
            }
        }
    }

    fn must_wait(&self, index: usize) -> bool {
        let app = &self.apps[index];
        if !matches!(app.phase, Phase::Stopped) || app.has_old_upper || self.is_deleting(app.name())
        {
            return true;
        }
        if self.device_hooks_of(app.name()).is_some() {
            return true;
        }
        // A pod's containers first start in their order. A restart waits for no other container.
        let is_first_start = self.recorder.pod().containers[index].started.is_none();
        let keeps_order = is_first_start && !self.is_driven_by_caller();
        keeps_order && self.apps[..index].iter().any(|earlier| earlier.is_starting())
    }

    fn launch(&mut self, index: usize) -> Result<Starting> {
        let pids = self.pids_of(index)?;
        if pids == Pids::Init {
            self.sandbox.ensure_init()?;
        }
        let volumes_to_fill = self.take_unfilled_volumes(index);

        let app = &self.apps[index];
        let resources = app.plan.resources();
        self.sandbox.cgroup.create_member(&app.cgroup)?;
        app.cgroup.limit(resources)?;
        app.cgroup.restrict_devices(resources.devices().as_deref().unwrap_or_default())?;
        timing::phase("container cgroup");

        let shared_pids = match pids {
            Pids::New | Pids::Host => None,
            Pids::Init => self.sandbox.init.as_ref().map(SharedPidNamespace::of_init),
            Pids::OfApp(other) => {
                let run = self.apps[other].require_run()?;
                Some(SharedPidNamespace::of_container(&run.process, run.outer_mounts.as_ref()))
            }
        };
        let inherited = self.surroundings.inherited;
        let lifecycle = &app.plan.container.lifecycle;
        let restarts = lifecycle.restart != Restart::Never || lifecycle.role == Role::Sidecar;
        let launch = Launch {
            plan: &app.plan,
            image: &app.image,
            mounted_images: &app.mounted_images,
            mount_points: app.caches.mount_points.as_ref(),
            sandbox: &self.sandbox,
            policy: self.surroundings.planner.policy,
            cgroup: &app.cgroup,
            filter: app.caches.filter.as_ref(),
            shared_pids,
            has_host_pids: pids == Pids::Host,
            open_log: &|| app.log.open_given(),
            input: self.input_of(index),
            terminal_size: self.console.size(),
            // systemd's sockets go to the first app.
            inherited: if index == 0 { inherited } else { Inherited { sockets: 0, ..inherited } },
            volumes_to_fill: &volumes_to_fill,
            earlier_files: &app.followed,
            may_restart: restarts && !self.is_driven_by_caller(),
        };
        launch.start()
    }

    fn pids_of(&self, index: usize) -> Result<Pids> {
        let mut holder = index;
        // Each step leads to another container, so more steps than containers would be a circle.
        for _ in 0..self.apps.len() {
            match &self.apps[holder].plan.container.pid_namespace {
                PidNamespace::Host => return Ok(Pids::Host),
                PidNamespace::Pod => return Ok(Pids::Init),
                PidNamespace::Own if holder == index => return Ok(Pids::New),
                PidNamespace::Own => return Ok(Pids::OfApp(holder)),
                PidNamespace::Of(name) => {
                    holder = self.index_of(name)?;
                    self.apps[holder].require_run()?;
                }
            }
        }
        Err(Error::invalid("the containers ask for one another's PID namespaces"))
    }

    /// The volumes that this container is the first to mount, of those that start as a copy.
    fn take_unfilled_volumes(&mut self, index: usize) -> Vec<Name> {
        let plan = &self.apps[index].plan;
        let is_mounted = |name: &mut Name| {
            let source = BindSource::Volume(name.clone());
            plan.binds().any(|bind| bind.detail.source == source)
        };
        self.unfilled_volumes.extract_if(.., is_mounted).collect()
    }

    fn input_of(&self, index: usize) -> Input {
        let stdio = &self.apps[index].plan.container.stdio;
        if stdio.interactive && self.console.is_attended() {
            Input::Inherited
        } else if stdio.stdin {
            Input::Pipe
        } else {
            Input::Nothing
        }
    }

    /// Takes in what the launchers have reported.
    pub(super) fn advance_starts(&mut self) {
        for index in 0..self.apps.len() {
            let Phase::Starting(starting) = &mut self.apps[index].phase else { continue };
            match starting.advance() {
                Ok(None) if starting.take_call_for_hooks() => {
                    let launcher = starting.launcher();
                    self.start_device_hooks(index, HookStage::CreateRuntime, Some(launcher));
                }
                Ok(None) => {}
                Ok(Some(started)) => self.started(index, started),
                Err(error) => self.start_failed(index, error),
            }
        }
    }

    fn started(&mut self, index: usize, started: Started) {
        timing::phase("all of the launch, from clone to exec");
        let Started { process, mut streams, log, outer_mounts, followed, warnings } = started;
        for warning in warnings {
            report::warning(self.sandbox.plan.about_container(self.apps[index].name(), warning));
        }
        if self.input_of(index) == Input::Inherited
            && let Some(master) = streams.stdin.take()
        {
            self.console.connect(master);
        }

        if self.apps[index].is_for_debugging {
            let streams = std::mem::take(&mut streams);
            self.hand_over_streams(index, &process, streams).unwrap_or_else(report::warning);
        }

        self.start_device_hooks(index, HookStage::Poststart, Some(process.pid));

        let is_ready = self.is_driven_by_caller();
        self.record_start(index);
        let record = self.recorder.container_mut(index);
        record.state = ContainerState::Running;
        record.pid = Some(process.pid.as_raw_pid());
        record.ready = is_ready;
        let restarts = record.restarts;

        let app = &mut self.apps[index];
        if restarts == 0 {
            log::info!(target: "event", container:% = app.name(); "started");
        } else {
            log::info!(target: "event", container:% = app.name(); "started again (restart {restarts})");
        }
        if let Some(file) = log {
            app.log.switch_to(file);
        }
        app.followed = followed;
        app.phase = Phase::Running(Run {
            process,
            outer_mounts,
            output: Output::new(streams.stdout, streams.stderr),
            stdin: streams.stdin,
            terminal: streams.terminal,
            kill_at: None,
            killed_at: None,
            stop_reason: None,
            killed_instead_of: None,
            oom_events: None,
            oom_kills: 0,
        });
        for signal in std::mem::take(&mut app.early_signals) {
            app.signal(signal);
        }
        if !app.followed.is_empty() {
            self.follower.on_new_files();
        }
        self.tell_lifecycle(index, Event::Started(index));
        self.answer_start(index, Ok(()));
    }

    /// Gives up a start, if one is due or under way.
    pub(super) fn abort_start(&mut self, index: usize) {
        let app = &mut self.apps[index];
        if !app.is_starting() {
            return;
        }
        if let Phase::Starting(starting) = &mut app.phase {
            starting.kill();
        }
        app.is_start_due = false;
        self.start_failed(index, Error::failed("it was stopped before its command ran"));
    }

    fn start_failed(&mut self, index: usize, error: Error) {
        let error = self.sandbox.plan.about_container(self.apps[index].name(), error);
        self.apps[index].early_signals.clear();
        if !matches!(self.apps[index].phase, Phase::Draining(_)) {
            self.begin_draining(index, None);
        }
        let status =
            if self.is_driven_by_caller() { KUBELET_START_ERROR } else { error.exit_status() };
        self.record_start(index);
        self.record_exit(index, status, ExitReason::StartError, Some(error.to_string()));
        if self.parent.is_some() && self.start_error.is_none() {
            self.start_error = Some(error.clone());
        } else {
            error.report();
        }
        self.answer_start(index, Err(error));
    }

    fn record_start(&mut self, index: usize) {
        let credentials = self.apps[index].credentials();
        let record = self.recorder.container_mut(index);
        if record.exit.is_some() {
            record.restarts += 1;
        }
        record.previously_started = record.started.replace(Utc::now());
        record.credentials = credentials;
    }
}
