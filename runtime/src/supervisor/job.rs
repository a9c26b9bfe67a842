//! A piece of work that a helper process does for the supervisor, with one result.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::client::ClientId;
use crate::diagnostics::{Context, Error, Result};
use crate::image::Image;
use crate::linux::helper::{Helper, Received};
use crate::linux::{Child, Fork, message};
use crate::spec::{HookStage, Name, Resources};

/// How long all of a container's hooks of one stage may take.
pub(super) const HOOKS_TIMEOUT: Duration = Duration::from_secs(60);

/// What a job is for, with what the supervisor needs when it is done.
#[derive(Debug)]
pub(super) enum Purpose {
    JoinNetworks,
    /// Planning a container, which opens its sources on the host.
    Create {
        client: ClientId,
        image: Rc<Image>,
        is_for_debugging: bool,
    },
    /// Changing a running container's limits. A lower memory limit waits for the kernel's reclaim.
    Limit {
        client: ClientId,
        name: Name,
        resources: Box<Resources>,
    },
    /// Opening a container's log again, after its owner has rotated it.
    ReopenLog {
        client: ClientId,
        name: Name,
    },
    /// Running a container's hooks of one stage. `pid` is its process.
    DeviceHooks {
        name: Name,
        stage: HookStage,
        pid: Option<Pid>,
    },
    /// Having the pod's Services lead to it, as far as they do for a pod that `is_ready` or not.
    PublishServices {
        is_ready: bool,
    },
    /// Storing the pod as the last good version of its name.
    KeepVersion {
        client: Option<ClientId>,
    },
    MeasureVolumes,
    FlushRecord,
    /// Deleting what a container's last run wrote to its root.
    DeleteUpper(Name),
}

impl Purpose {
    fn timeout(&self) -> Duration {
        let seconds = match self {
            // Each plugin has two minutes of its own, and names itself when they are over.
            Self::JoinNetworks => 300,
            Self::Create { .. } | Self::Limit { .. } | Self::FlushRecord => 120,
            Self::PublishServices { .. } | Self::KeepVersion { .. } => 120,
            Self::ReopenLog { .. } => 30,
            Self::DeviceHooks { .. } => HOOKS_TIMEOUT.as_secs(),
            Self::MeasureVolumes => 600,
            Self::DeleteUpper(_) => 3600,
        };
        Duration::from_secs(seconds)
    }

    /// Whoever asked for it.
    pub(super) fn client(&self) -> Option<ClientId> {
        match self {
            Self::Create { client, .. }
            | Self::Limit { client, .. }
            | Self::ReopenLog { client, .. } => Some(*client),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(super) struct Job {
    pub(super) purpose: Purpose,
    helper: Helper,
}

/// What a job returned. Its type depends on the purpose.
#[derive(Debug)]
pub(super) struct JobResult {
    value: Result<Box<RawValue>>,
    descriptor: Option<OwnedFd>,
}

impl JobResult {
    /// Whether the helper was lost, or its work failed.
    pub(super) fn is_failure(&self) -> bool {
        self.value.is_err()
    }

    pub(super) fn get<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_slice(self.value?.get().as_bytes())
            .context(|| "cannot read a helper's result")
    }

    /// The result of [`Job::start_opening`].
    pub(super) fn file(self) -> Result<Option<File>> {
        self.value?;
        Ok(self.descriptor.map(File::from))
    }
}

impl Job {
    /// Runs `work` in a helper that has the descriptors in `keep`.
    pub(super) fn start<T: Serialize>(
        purpose: Purpose,
        keep: &[RawFd],
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Self> {
        let helper = Helper::spawn(Fork::PLAIN, keep, purpose.timeout(), |channel| {
            // In a group of its own, it can be killed together with any plugin that it runs.
            let _ = rustix::process::setsid();
            u8::from(message::send(channel, &work(), &[]).is_err())
        })?;
        Ok(Self { purpose, helper })
    }

    /// Runs `open` in a helper, which passes the file back.
    pub(super) fn start_opening(
        purpose: Purpose,
        open: impl FnOnce() -> Result<Option<File>>,
    ) -> Result<Self> {
        let helper = Helper::spawn(Fork::PLAIN, &[], purpose.timeout(), |channel| {
            let sent = match open() {
                Ok(file) => {
                    let descriptor = file.as_ref().map(AsFd::as_fd);
                    message::send(channel, &Result::<()>::Ok(()), descriptor.as_slice())
                }
                Err(error) => message::send(channel, &Result::<()>::Err(error), &[]),
            };
            u8::from(sent.is_err())
        })?;
        Ok(Self { purpose, helper })
    }

    /// Its result, once it has one or has run out of time.
    pub(super) fn result(&mut self) -> Option<JobResult> {
        let mut descriptor = None;
        let value = match self.helper.receive() {
            Ok(Received::NothingYet) => return None,
            Ok(Received::Message(mut message)) => {
                descriptor = message.descriptors.pop();
                message.body
            }
            Ok(Received::Closed) => Err(Error::failed("its helper process was killed")),
            Err(error) => {
                self.process().kill_with_group();
                Err(error)
            }
        };
        Some(JobResult { value, descriptor })
    }

    pub(super) fn process(&self) -> &Child {
        &self.helper.process
    }

    pub(super) fn deadline(&self) -> Instant {
        self.helper.deadline()
    }
}

impl AsFd for Job {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.helper.as_fd()
    }
}
