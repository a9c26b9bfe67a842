//! A pod that exists, is being started or is stored, as far as it is compared with its file.

use podrun_runtime::Result;
use podrun_runtime::image::PullPolicy;
use podrun_runtime::record::{PodRecord, PodState, Time};
use podrun_runtime::spec::PodId;

use super::notes::Notes;
use crate::cli::Request;

#[derive(Clone)]
pub(super) struct Existing {
    pub(super) id: PodId,
    pub(super) notes: Notes,
    pub(super) progress: Progress,
    pub(super) is_ready: bool,
    /// How its images are being fetched. Once a pod has started, that no longer matters.
    pub(super) pull_policies: Option<Vec<PullPolicy>>,
    /// Whether a last good version of its name is stored.
    pub(super) has_good_version: bool,
    /// The version that it runs in place of.
    pub(super) failed_version: Option<String>,
    /// The time for which it was due, if it is a CronJob's run and has started.
    pub(super) started_for: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// A job is getting its images, or starting it.
    Starting,
    Running,
    /// Its containers have all finished, so it stays as it is.
    Completed,
    /// It was killed, or stopped from outside, so it starts again.
    Interrupted,
}

impl Existing {
    pub(super) fn of_record(pod: &PodRecord) -> Self {
        let progress = match pod.state {
            PodState::Exited if pod.completed => Progress::Completed,
            PodState::Exited => Progress::Interrupted,
            _ => Progress::Running,
        };
        let notes = Notes::read(&pod.notes);
        Self {
            started_for: pod.started.and(notes.due),
            is_ready: pod.ready,
            failed_version: pod.rollback.as_ref().map(|rollback| rollback.version.clone()),
            ..Self::new(pod.id.clone(), notes, progress)
        }
    }

    /// The pod that `request` is about to start.
    pub(super) fn starting(request: &Request, notes: Notes) -> Self {
        let pod = Self::new(request.pod.id.clone(), notes, Progress::Starting);
        Self { pull_policies: Some(pull_policies(request)), ..pod }
    }

    /// A last good version whose pod has been removed.
    pub(super) fn stored(notes: Notes) -> Result<Self> {
        Ok(Self::new(PodId::random()?, notes, Progress::Interrupted))
    }

    fn new(id: PodId, notes: Notes, progress: Progress) -> Self {
        Self {
            id,
            notes,
            progress,
            is_ready: false,
            pull_policies: None,
            has_good_version: false,
            failed_version: None,
            started_for: None,
        }
    }
}

pub(super) fn pull_policies(request: &Request) -> Vec<PullPolicy> {
    request.pulls.iter().map(|pull| pull.policy).collect()
}
