//! The CRI's pods, kept in memory because a kubelet lists them several times a second.
//!
//! The records on disk are the truth. inotify says which have changed, and every reader first
//! catches up with it, so a call sees whatever was written before it began, by whomever.

mod pod;
mod watch;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_cri::v1;
use podrun_runtime::spec::{Origin, PodId};
use podrun_runtime::{Context, Error, ErrorKind, Result, Runtime, report};
use tokio::io::Interest;
use tokio::sync::broadcast;

pub(super) use self::pod::{Container, Found, Pod};
use self::watch::Watch;
use super::call::lock;
use super::{describe, notes};

/// How many events a subscriber may fall behind by.
const BACKLOG: usize = 1024;

/// How long the disk must be quiet before changed pods are read once more. The kernel tells of a
/// dying supervisor's closed file just before it releases that file's lock.
const SETTLING: Duration = Duration::from_millis(100);

/// The time between looks at every pod, for whatever inotify could not tell.
const SWEEP: Duration = Duration::from_secs(10);

pub(super) struct View {
    runtime: Runtime,
    state: Mutex<State>,
    events: broadcast::Sender<Arc<v1::ContainerEventResponse>>,
}

struct State {
    watch: Watch,
    pods: BTreeMap<PodId, Arc<Pod>>,
    /// What was last said about each unreadable pod, so that it is said once.
    complaints: HashMap<PodId, Error>,
}

impl View {
    /// Reads the pods that exist, and follows them from then on.
    pub(super) fn start(runtime: Runtime) -> Result<Arc<Self>> {
        let watch = Watch::new(runtime.pods_directory())?;
        let alarm =
            watch.descriptor().and_then(|fd| super::process::register(fd, Interest::READABLE));
        let alarm = alarm.context(|| "cannot watch the pods")?;
        let state = State { watch, pods: BTreeMap::new(), complaints: HashMap::new() };
        let events = broadcast::Sender::new(BACKLOG);
        let view = Arc::new(Self { runtime, state: Mutex::new(state), events });
        drop(view.update(Watch::all));
        let follower = Arc::clone(&view);
        tokio::spawn(async move {
            let mut sweep = tokio::time::interval(SWEEP);
            loop {
                let unsettled = lock(&follower.state).watch.is_unsettled();
                let which: fn(&mut Watch) -> Vec<PodId> = tokio::select! {
                    Ok(mut ready) = alarm.readable() => {
                        ready.clear_ready();
                        Watch::changed
                    }
                    () = tokio::time::sleep(SETTLING), if unsettled => Watch::settle,
                    _ = sweep.tick() => Watch::all,
                };
                drop(follower.update(which));
            }
        });
        Ok(view)
    }

    /// Every sandbox.
    pub(super) fn pods(&self) -> Vec<Arc<Pod>> {
        self.update(Watch::changed).pods.values().filter(|pod| pod.is_shown()).cloned().collect()
    }

    /// The id of the sandbox with this identity, even if it is still being made.
    pub(super) fn holder(&self, identity: &notes::Identity) -> Option<String> {
        let state = self.update(Watch::changed);
        state.pods.values().find(|pod| pod.notes.identity == *identity).map(|pod| pod.id().into())
    }

    /// The sandbox whose id is `id`, or starts with it.
    pub(super) fn sandbox(&self, id: &str) -> Result<Arc<Pod>> {
        let pods = self.pods().into_iter().filter(|pod| pod.id().starts_with(id));
        only(pods, "sandbox", id).context(|| "pod_sandbox_id")
    }

    /// The container whose id is `id`, or starts with it.
    pub(super) fn container(&self, id: &str) -> Result<Found> {
        let pods = self.pods();
        let all = pods.iter().flat_map(|pod| pod.containers().map(move |found| (pod, found)));
        let matching = all.filter(|(_, container)| container.notes.id.starts_with(id));
        let (pod, found) = only(matching, "container", id).context(|| "container_id")?;
        Ok(Found { pod: Arc::clone(pod), record: found.record.clone(), notes: found.notes.clone() })
    }

    /// The events from now on.
    pub(super) fn subscribe(&self) -> broadcast::Receiver<Arc<v1::ContainerEventResponse>> {
        let _caught_up = self.update(Watch::changed);
        self.events.subscribe()
    }

    /// Reads again the pods that `which` names.
    fn update(&self, which: fn(&mut Watch) -> Vec<PodId>) -> std::sync::MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        for id in which(&mut state.watch) {
            match self.reread(&mut state, &id) {
                Ok(()) => drop(state.complaints.remove(&id)),
                Err(error) if state.complaints.get(&id) == Some(&error) => {}
                Err(error) => {
                    report::warning(error.clone().about(format_args!("pod {id}")));
                    state.complaints.insert(id, error);
                }
            }
        }
        state
    }

    fn reread(&self, state: &mut State, id: &PodId) -> Result<()> {
        let before = state.pods.get(id).cloned();
        let handle = match &before {
            Some(pod) => {
                let mut handle = pod.handle.clone();
                handle.refresh().map(|changed| changed.then_some(handle))
            }
            None => self.runtime.find(id.as_str()).map(Some),
        };
        let after = match handle {
            Ok(Some(handle)) if handle.record().origin == Origin::Cri => {
                Some(Arc::new(Pod::read(handle)?))
            }
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if self.events.receiver_count() > 0 {
            self.publish(before.as_deref(), after.as_deref());
        }
        match after {
            Some(pod) => state.pods.insert(id.clone(), pod),
            None => state.pods.remove(id),
        };
        Ok(())
    }

    fn publish(&self, before: Option<&Pod>, after: Option<&Pod>) {
        let Some(latest) = after.or(before) else { return };
        for (id, kind) in pod::events(before, after) {
            let containers = after.into_iter().flat_map(Pod::containers);
            let _ = self.events.send(Arc::new(v1::ContainerEventResponse {
                container_id: id.to_owned(),
                container_event_type: kind.into(),
                created_at: describe::now(),
                pod_sandbox_status: Some(describe::sandbox_status(latest)),
                containers_statuses: containers.map(describe::container_status).collect(),
            }));
        }
    }
}

fn only<T>(mut matching: impl Iterator<Item = T>, kind: &str, id: &str) -> Result<T> {
    match (matching.next(), matching.next()) {
        _ if id.is_empty() => Err(Error::invalid("it is empty")),
        (Some(found), None) => Ok(found),
        (None, _) => Err(Error::new(ErrorKind::NotFound, format!("{kind} {id:?} not found"))),
        _ => Err(Error::invalid(format!("more than one {kind} starts with {id:?}"))),
    }
}
