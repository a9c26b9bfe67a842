//! The schedule and the count of one probe, over one run of a container.

use std::time::Duration;

use super::task::{Outbox, Outcome, Task};
use super::{Now, TaskId};
use crate::spec::Probe;

/// A kubelet takes about this long to notice a new container. Manifests rely on it: a check at
/// the very moment of the start would find no server listening, and count as a failure.
const SETTLE: Duration = Duration::from_secs(1);

/// Keeps a period of zero from spinning the supervisor.
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);

/// What a probe decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Startup,
    Liveness,
    Readiness,
}

/// Runs one probe, a check at a time.
#[derive(Debug)]
pub(super) struct Prober {
    pub(super) purpose: Purpose,
    pub(super) probe: Probe,
    next: Now,
    task: Option<Task>,
    /// Whether the last checks passed, and how many in a row did the same.
    streak: (bool, u32),
}

impl Prober {
    /// The prober of a container that started at `since`.
    pub(super) fn new(purpose: Purpose, probe: &Probe, since: Now) -> Self {
        let next = since.saturating_add(probe.delay.max(SETTLE.min(probe.period)));
        Self { purpose, probe: probe.clone(), next, task: None, streak: (true, 0) }
    }

    pub(super) fn deadline(&self) -> Option<Now> {
        self.task.as_ref().map_or(Some(self.next), Task::deadline)
    }

    /// Begins a check if one is due. A late supervisor does not make up for those it missed.
    pub(super) fn check_if_due(&mut self, container: usize, now: Now, out: &mut Outbox) {
        if self.task.is_none() && self.next <= now {
            let Probe { action, timeout, period, .. } = &self.probe;
            self.next = now.saturating_add(SHORTEST_PERIOD.max(*period));
            self.task = Some(Task::begin(container, action, Some(*timeout), now, out));
        }
    }

    /// Ends a check that has taken too long. Returns the probe's verdict, if that settles it.
    pub(super) fn expire(&mut self, now: Now, out: &mut Outbox) -> Option<Outcome> {
        let outcome = self.task.as_ref()?.expire(now, out)?;
        self.count(outcome)
    }

    /// Takes a task's answer if it is this probe's. Returns the verdict, if that settles it.
    pub(super) fn answer(&mut self, task: TaskId, outcome: &Outcome) -> Option<Outcome> {
        self.task.as_ref().filter(|own| own.is(task))?;
        self.count(outcome.clone())
    }

    pub(super) fn cancel(self, out: &mut Outbox) {
        if let Some(task) = self.task {
            task.cancel(out);
        }
    }

    fn count(&mut self, outcome: Outcome) -> Option<Outcome> {
        self.task = None;
        let passed = outcome.is_ok();
        let length = if self.streak.0 == passed { self.streak.1.saturating_add(1) } else { 1 };
        self.streak = (passed, length);
        let needed = if passed { self.probe.successes } else { self.probe.failures };
        (length >= needed).then(|| {
            outcome.map_err(|cause| match length {
                1 => format!("failed: {cause}"),
                _ => format!("failed {length} times in a row: {cause}"),
            })
        })
    }
}
