//! Restarts, probes and ordering, as a pure state machine. Containers are known by their index.
//!
//! [`Machine`] holds the rules that span containers: who starts next, who stops next, and when
//! the pod is over. The life of one container is in `member`, and its parts in the other modules.

mod member;
mod prober;
#[cfg(test)]
mod properties;
mod shutdown;
mod task;

use std::time::Duration;

use self::member::Member;
use self::task::Outbox;
use crate::spec::{Action, Container, Origin, Role};

/// The status of a pod that was stopped before its apps ran: what SIGTERM would have made it.
const INTERRUPTED: u8 = 128 + 15;

/// The time since the supervisor began.
pub(crate) type Now = Duration;

/// Identifies one run of a probe or a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskId(u64);

/// Something that happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// Time has passed. The first one starts the pod.
    Tick,
    /// The answer to [`Step::Start`].
    Started(usize),
    /// A container ended, or could not start.
    Exited { container: usize, status: u8 },
    /// The answer to [`Step::Run`]; the error says why the task failed.
    TaskEnded { task: TaskId, outcome: Result<(), String> },
    /// The pod is to stop. `grace` replaces the containers' own periods, and can only shorten a
    /// stop that has begun.
    Stop { grace: Option<Duration> },
}

/// Something for the supervisor to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Start the container, and answer with `Started` or `Exited`.
    Start(usize),
    /// Send the container its stop signal.
    Terminate(usize),
    /// Kill the container.
    Kill(usize),
    /// Begin a probe or a hook. Never an [`Action::Sleep`], which is only a deadline.
    Run { task: TaskId, container: usize, action: Action, timeout: Option<Duration> },
    /// Kill a task whose time is up or whose answer no longer matters, and do not answer.
    Cancel(TaskId),
    /// The container is about to be stopped for this reason, which belongs in its record.
    Unhealthy { container: usize, reason: String },
    /// The container has ended, and will start again after this long.
    BackOff { container: usize, delay: Duration },
    /// The container's readiness changed.
    Ready { container: usize, ready: bool },
    /// The pod's readiness changed.
    PodReady(bool),
    /// Nothing runs and nothing will: exit with this status.
    Finish(u8),
}

/// The state of one pod.
#[derive(Debug)]
pub(crate) struct Machine {
    origin: Origin,
    members: Vec<Member>,
    out: Outbox,
    stage: Stage,
    ready: bool,
    /// The status of the first init container or app to fail for good.
    failure: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    New,
    Running,
    Stopping,
    Finished,
}

impl Machine {
    /// A pod that has not started. `origin` is never [`Origin::Cri`].
    pub(crate) fn new(origin: Origin, containers: &[Container]) -> Self {
        let member = |(index, spec): (usize, &Container)| Member::new(index, &spec.lifecycle);
        Self {
            origin,
            members: containers.iter().enumerate().map(member).collect(),
            out: Outbox::default(),
            stage: Stage::New,
            ready: false,
            failure: None,
        }
    }

    /// Takes in one event, and says what to do, in order.
    pub(crate) fn step(&mut self, event: Event, now: Now) -> Vec<Step> {
        match self.stage {
            Stage::Finished => return Vec::new(),
            Stage::New => self.stage = Stage::Running,
            Stage::Running | Stage::Stopping => {}
        }
        self.take_in(event, now);
        for member in &mut self.members {
            member.advance(now, &mut self.out);
        }
        if self.stage == Stage::Running && self.is_decided() {
            self.stop(None, now);
        }
        match self.stage {
            Stage::Running => self.start_next(now),
            _ => self.signal_next(now),
        }
        self.report_readiness();
        self.failure = self.failure.or_else(|| self.workers().find_map(Member::failure));
        if self.stage == Stage::Stopping && self.members.iter().all(Member::is_over) {
            self.stage = Stage::Finished;
            self.out.push(Step::Finish(self.status()));
        }
        self.out.take()
    }

    /// When the next [`Event::Tick`] is due, if nothing else happens first.
    pub(crate) fn deadline(&self) -> Option<Now> {
        match self.stage {
            Stage::New => Some(Now::ZERO),
            _ => self.members.iter().filter_map(Member::deadline).min(),
        }
    }

    fn take_in(&mut self, event: Event, now: Now) {
        let out = &mut self.out;
        match event {
            Event::Tick => {}
            Event::Started(container) => self.members[container].started(now, out),
            Event::Exited { container, status } => self.members[container].exited(status, now, out),
            Event::TaskEnded { task, outcome } => {
                for member in &mut self.members {
                    member.task_ended(task, &outcome, now, out);
                }
            }
            Event::Stop { grace } => self.stop(grace, now),
        }
    }

    /// The containers whose results are the pod's: all but the sidecars.
    fn workers(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.role() != Role::Sidecar)
    }

    /// Whether the pod has no reason to go on.
    fn is_decided(&self) -> bool {
        let fatal = |member: &Member| {
            member.failure().is_some()
                && (self.origin == Origin::Run || member.role() == Role::Init)
        };
        self.workers().any(fatal) || self.workers().all(Member::is_over)
    }

    fn stop(&mut self, grace: Option<Duration>, now: Now) {
        self.stage = Stage::Stopping;
        for member in &mut self.members {
            member.retire(grace, now, &mut self.out);
        }
    }

    /// Starts what is due, as far as the first container that holds back the rest.
    fn start_next(&mut self, now: Now) {
        for member in &mut self.members {
            member.start_if_due(now, &mut self.out);
            if member.holds_back() {
                break;
            }
        }
    }

    /// Gives a sidecar its turn to stop once every container after it has ended.
    fn signal_next(&mut self, now: Now) {
        if let Some(last) = self.members.iter_mut().rev().find(|member| !member.is_over()) {
            last.take_turn(now, &mut self.out);
        }
    }

    fn report_readiness(&mut self) {
        for member in &mut self.members {
            member.report_readiness(&mut self.out);
        }
        let mut lasting = self.members.iter().filter(|member| member.role() != Role::Init);
        let ready = self.stage == Stage::Running && lasting.all(Member::is_ready);
        if std::mem::replace(&mut self.ready, ready) != ready {
            self.out.push(Step::PodReady(ready));
        }
    }

    fn status(&self) -> u8 {
        self.failure.unwrap_or(if self.workers().all(Member::has_run) { 0 } else { INTERRUPTED })
    }
}
