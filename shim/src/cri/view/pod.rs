//! One pod at one moment, with its notes read.

use std::sync::Arc;

use k8s_cri::v1::ContainerEventType as Event;
use podrun_runtime::record::{ContainerRecord, ContainerState, PodState};
use podrun_runtime::spec::Name;
use podrun_runtime::{Error, ErrorKind, PodHandle, Result};

use crate::cri::notes;

/// A sandbox and its containers.
#[derive(Debug)]
pub(crate) struct Pod {
    pub(crate) handle: PodHandle,
    pub(crate) notes: notes::Sandbox,
    /// In the record's order.
    containers: Vec<notes::Container>,
}

/// A container of a [`Pod`].
#[derive(Clone, Copy)]
pub(crate) struct Container<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) record: &'a ContainerRecord,
    pub(crate) notes: &'a notes::Container,
}

/// A container that a request named.
pub(crate) struct Found {
    pub(super) pod: Arc<Pod>,
    pub(super) record: ContainerRecord,
    pub(super) notes: notes::Container,
}

impl Pod {
    pub(super) fn read(handle: PodHandle) -> Result<Self> {
        let record = handle.record();
        let containers = record.containers.iter().map(|container| notes::read(&container.notes));
        let containers = containers.collect::<Result<_>>()?;
        Ok(Self { notes: notes::read(&record.notes)?, containers, handle })
    }

    pub(crate) fn id(&self) -> &str {
        self.handle.record().id.as_str()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.handle.record().state == PodState::Running
    }

    /// A sandbox is not shown until it has been made, or has failed to be.
    pub(super) fn is_shown(&self) -> bool {
        self.handle.record().state != PodState::Preparing
    }

    pub(crate) fn require_ready(&self) -> Result<()> {
        match self.is_ready() {
            true => Ok(()),
            false => Err(wrong_state(format!("the sandbox {} has stopped", self.id()))),
        }
    }

    pub(crate) fn containers(&self) -> impl Iterator<Item = Container<'_>> {
        let both = self.handle.record().containers.iter().zip(&self.containers);
        both.map(|(record, notes)| Container { pod: self, record, notes })
    }

    /// What has happened so far to each container and then to the sandbox, by id.
    fn history(&self) -> Vec<(&str, Event)> {
        let steps = |id, started, stopped| {
            let steps = [
                (Event::ContainerCreatedEvent, true),
                (Event::ContainerStartedEvent, started),
                (Event::ContainerStoppedEvent, stopped),
            ];
            steps.into_iter().filter_map(move |(event, happened)| happened.then_some((id, event)))
        };
        let containers = self.containers().flat_map(|Container { record, notes, .. }| {
            let stopped = record.state == ContainerState::Exited;
            steps(notes.id.as_str(), record.started.is_some(), stopped)
        });
        let started = self.handle.record().started.is_some();
        containers.chain(steps(self.id(), started, !self.is_ready())).collect()
    }
}

/// The events between two sights of one pod. Since they are told from what the record has come
/// to, a container that starts and ends between the two still gets both.
pub(super) fn events<'a>(before: Option<&'a Pod>, after: Option<&'a Pod>) -> Vec<(&'a str, Event)> {
    let history = |pod: Option<&'a Pod>| pod.filter(|pod| pod.is_shown()).map(Pod::history);
    let (before, after) = (history(before).unwrap_or_default(), history(after).unwrap_or_default());
    let new = after.iter().filter(|step| !before.contains(step)).copied();
    let gone = before
        .iter()
        .filter(|step| step.1 == Event::ContainerCreatedEvent && !after.contains(step));
    new.chain(gone.map(|(id, _)| (*id, Event::ContainerDeletedEvent))).collect()
}

impl Container<'_> {
    pub(crate) fn is_running(&self) -> bool {
        self.record.state == ContainerState::Running
    }
}

impl Found {
    pub(crate) fn get(&self) -> Container<'_> {
        Container { pod: &self.pod, record: &self.record, notes: &self.notes }
    }

    pub(crate) fn handle(&self) -> &PodHandle {
        &self.pod.handle
    }

    /// Its name in the core.
    pub(crate) fn name(&self) -> &Name {
        &self.record.name
    }

    pub(crate) fn running(self) -> Result<Self> {
        match self.get().is_running() {
            true => Ok(self),
            false => Err(wrong_state(format!("the container {} is not running", self.notes.id))),
        }
    }
}

fn wrong_state(message: String) -> Error {
    Error::new(ErrorKind::WrongState, message)
}
