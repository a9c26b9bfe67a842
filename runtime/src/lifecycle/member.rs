//! The life of one container: start, hook, probes, stop, back-off, and start again.

use std::time::Duration;

use super::prober::{Prober, Purpose};
use super::shutdown::Shutdown;
use super::task::{Outbox, Outcome, Task};
use super::{Now, Step, TaskId};
use crate::spec::{Lifecycle, Restart, Role};

// A kubelet's back-off: none at first, then doubling, and forgotten after a long enough run.
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
const STABLE_RUN: Duration = Duration::from_secs(600);

/// The status of a container that was stopped for its health, and then exited with 0.
const UNHEALTHY: u8 = 1;

/// One container of a pod.
#[derive(Debug)]
pub(super) struct Member {
    index: usize,
    rules: Lifecycle,
    phase: Phase,
    /// When its current run began.
    since: Now,
    /// The wait before its next restart.
    back_off: Duration,
    /// How its last run ended.
    status: Option<u8>,
    /// Its current run is being ended by a probe or a hook.
    unhealthy: bool,
    /// The pod is stopping, with this grace period for it.
    retired: Option<Duration>,
    /// It has once come far enough for the next container to start.
    cleared: bool,
    reported_ready: bool,
}

#[derive(Debug)]
enum Phase {
    /// Not running; it starts at this time, if its place in the order allows.
    Due(Now),
    /// The supervisor has been told to start it.
    Starting,
    /// Running its postStart hook.
    Hooked(Task),
    /// Running, under its startup probe alone or under the other two.
    Probed {
        probers: Vec<Prober>,
        ready: bool,
    },
    Stopping(Shutdown),
    /// It will not run again.
    Over,
}

impl Member {
    pub(super) fn new(index: usize, rules: &Lifecycle) -> Self {
        Self {
            index,
            rules: rules.clone(),
            phase: Phase::Due(Now::ZERO),
            since: Now::ZERO,
            back_off: Duration::ZERO,
            status: None,
            unhealthy: false,
            retired: None,
            // A kubelet starts apps one by one, and waits for each one's hook.
            cleared: rules.role == Role::App && rules.post_start.is_none(),
            reported_ready: false,
        }
    }

    pub(super) fn role(&self) -> Role {
        self.rules.role
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.role() != Role::Init && matches!(self.phase, Phase::Probed { ready: true, .. })
    }

    pub(super) fn has_run(&self) -> bool {
        self.status.is_some()
    }

    /// Whether the containers after it must wait.
    pub(super) fn holds_back(&self) -> bool {
        !self.cleared
    }

    /// Its status, if it has failed and will not run again.
    pub(super) fn failure(&self) -> Option<u8> {
        self.status.filter(|status| *status != 0 && self.is_over())
    }

    pub(super) fn deadline(&self) -> Option<Now> {
        match &self.phase {
            Phase::Due(time) => self.has_run().then_some(*time),
            Phase::Hooked(hook) => hook.deadline(),
            Phase::Probed { probers, .. } => probers.iter().filter_map(Prober::deadline).min(),
            Phase::Stopping(shutdown) => shutdown.deadline(),
            Phase::Starting | Phase::Over => None,
        }
    }

    pub(super) fn start_if_due(&mut self, now: Now, out: &mut Outbox) {
        if matches!(self.phase, Phase::Due(time) if time <= now) {
            self.phase = Phase::Starting;
            self.since = now;
            out.push(Step::Start(self.index));
        }
    }

    pub(super) fn started(&mut self, now: Now, out: &mut Outbox) {
        if !matches!(self.phase, Phase::Starting) {
            return;
        }
        self.since = now;
        match (self.retired, &self.rules.post_start) {
            (Some(grace), _) => self.shut_down(grace, now, out),
            (None, Some(hook)) => {
                self.phase = Phase::Hooked(Task::begin(self.index, hook, None, now, out));
            }
            (None, None) => self.hook_ended(Ok(()), now, out),
        }
    }

    pub(super) fn exited(&mut self, status: u8, now: Now, out: &mut Outbox) {
        if matches!(self.phase, Phase::Due(_) | Phase::Over) {
            return;
        }
        self.abandon_tasks(out);
        let unhealthy = std::mem::take(&mut self.unhealthy);
        let status = if unhealthy && status == 0 { UNHEALTHY } else { status };
        self.status = Some(status);
        self.cleared |= match self.role() {
            Role::Init => status == 0,
            Role::Sidecar => false,
            Role::App => true,
        };
        let again = match (self.role(), self.rules.restart) {
            (Role::Sidecar, _) | (Role::App, Restart::Always) => true,
            (_, Restart::Never) => false,
            (_, Restart::OnFailure | Restart::Always) => status != 0,
        };
        if again && self.retired.is_none() {
            let stable = now.saturating_sub(self.since) >= STABLE_RUN;
            let delay = if stable { Duration::ZERO } else { self.back_off };
            self.back_off = (delay * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
            self.phase = Phase::Due(now.saturating_add(delay));
            self.report_readiness(out);
            out.push(Step::BackOff { container: self.index, delay });
        }
    }

    pub(super) fn task_ended(&mut self, id: TaskId, outcome: &Outcome, now: Now, out: &mut Outbox) {
        match &mut self.phase {
            Phase::Hooked(hook) if hook.is(id) => self.hook_ended(outcome.clone(), now, out),
            Phase::Probed { .. } => self.judge(now, out, |prober, _| prober.answer(id, outcome)),
            Phase::Stopping(shutdown) => shutdown.task_ended(id),
            _ => {}
        }
    }

    /// Does what has fallen due while it runs.
    pub(super) fn advance(&mut self, now: Now, out: &mut Outbox) {
        if let Phase::Hooked(hook) = &self.phase
            && let Some(outcome) = hook.expire(now, out)
        {
            self.hook_ended(outcome, now, out);
        }
        self.judge(now, out, |prober, out| prober.expire(now, out));
        match &mut self.phase {
            Phase::Probed { probers, .. } => {
                probers.iter_mut().for_each(|prober| prober.check_if_due(self.index, now, out));
            }
            Phase::Stopping(shutdown) => shutdown.advance(now, out),
            _ => {}
        }
    }

    /// Stops it for good. `grace` replaces its own period.
    pub(super) fn retire(&mut self, grace: Option<Duration>, now: Now, out: &mut Outbox) {
        let grace = grace.unwrap_or(self.rules.grace).min(self.retired.unwrap_or(Duration::MAX));
        self.retired = Some(grace);
        match &mut self.phase {
            Phase::Due(_) => self.phase = Phase::Over,
            Phase::Hooked(_) | Phase::Probed { .. } => self.shut_down(grace, now, out),
            Phase::Stopping(shutdown) => shutdown.shorten(grace, now, out),
            Phase::Starting | Phase::Over => {}
        }
    }

    /// Lets a stopping sidecar have its signal.
    pub(super) fn take_turn(&mut self, now: Now, out: &mut Outbox) {
        if let Phase::Stopping(shutdown) = &mut self.phase {
            shutdown.take_turn(now, out);
        }
    }

    pub(super) fn report_readiness(&mut self, out: &mut Outbox) {
        let ready = self.is_ready();
        if std::mem::replace(&mut self.reported_ready, ready) != ready {
            out.push(Step::Ready { container: self.index, ready });
        }
    }

    fn hook_ended(&mut self, outcome: Outcome, now: Now, out: &mut Outbox) {
        // The hook is over, and must not be cancelled.
        self.phase = Phase::Probed { probers: Vec::new(), ready: false };
        match (outcome, &self.rules.startup) {
            (Err(cause), _) => {
                self.fail(format!("the postStart hook failed: {cause}"), None, now, out);
            }
            (Ok(()), Some(probe)) => {
                let probers = vec![Prober::new(Purpose::Startup, probe, self.since)];
                self.phase = Phase::Probed { probers, ready: false };
                self.cleared |= self.role() == Role::App;
            }
            (Ok(()), None) => self.come_up(),
        }
    }

    /// Enters the steady state, once the hook and the startup probe have passed.
    fn come_up(&mut self) {
        let Lifecycle { liveness, readiness, .. } = &self.rules;
        let probers = [(Purpose::Readiness, readiness), (Purpose::Liveness, liveness)]
            .into_iter()
            .filter_map(|(purpose, probe)| Some(Prober::new(purpose, probe.as_ref()?, self.since)));
        self.phase = Phase::Probed { probers: probers.collect(), ready: readiness.is_none() };
        self.cleared |= self.role() != Role::Init;
    }

    /// Asks each prober for a verdict, and acts on those that have one.
    fn judge(
        &mut self,
        now: Now,
        out: &mut Outbox,
        mut verdict: impl FnMut(&mut Prober, &mut Outbox) -> Option<Outcome>,
    ) {
        let Phase::Probed { probers, ready } = &mut self.phase else { return };
        for prober in probers {
            let Some(outcome) = verdict(prober, out) else { continue };
            let (name, cause) = match (prober.purpose, outcome) {
                (Purpose::Readiness, outcome) => {
                    *ready = outcome.is_ok();
                    continue;
                }
                (Purpose::Liveness, Ok(())) => continue,
                (Purpose::Startup, Ok(())) => return self.come_up(),
                (Purpose::Startup, Err(cause)) => ("startup", cause),
                (Purpose::Liveness, Err(cause)) => ("liveness", cause),
            };
            let grace = prober.probe.grace;
            return self.fail(format!("the {name} probe {cause}"), grace, now, out);
        }
    }

    fn fail(&mut self, reason: String, grace: Option<Duration>, now: Now, out: &mut Outbox) {
        self.unhealthy = true;
        out.push(Step::Unhealthy { container: self.index, reason });
        self.shut_down(grace.unwrap_or(self.rules.grace), now, out);
    }

    fn shut_down(&mut self, grace: Duration, now: Now, out: &mut Outbox) {
        self.abandon_tasks(out);
        let has_turn = self.role() != Role::Sidecar || self.retired.is_none();
        let hook = self.rules.pre_stop.as_ref();
        self.phase = Phase::Stopping(Shutdown::begin(self.index, hook, grace, has_turn, now, out));
    }

    /// Cancels whatever its phase is waiting for, and leaves it over.
    fn abandon_tasks(&mut self, out: &mut Outbox) {
        match std::mem::replace(&mut self.phase, Phase::Over) {
            Phase::Hooked(hook) => hook.cancel(out),
            Phase::Probed { probers, .. } => probers.into_iter().for_each(|one| one.cancel(out)),
            Phase::Stopping(mut shutdown) => shutdown.cancel_hook(out),
            Phase::Due(_) | Phase::Starting | Phase::Over => {}
        }
    }
}
