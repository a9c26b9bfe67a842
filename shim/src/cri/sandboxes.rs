//! The calls about sandboxes.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use k8s_cri::v1;
use podrun_runtime::spec::{Origin, Pod, PodId};
use podrun_runtime::{Error, ErrorKind, PodHandle, Result, RunOptions, report};

use super::call::{idempotent, lock};
use super::node::Node;
use super::notes::Identity;
use super::{describe, translate};

/// The sandboxes that this server is making, which may not be on disk yet.
#[derive(Default)]
pub(super) struct Reservations(Mutex<HashSet<Identity>>);

struct Reservation<'a>(&'a Reservations, Identity);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}

impl Node {
    pub(super) fn run_sandbox(&self, request: v1::RunPodSandboxRequest) -> Result<String> {
        let id = PodId::random()?;
        let (sandbox, identity) = translate::sandbox(request, &id, &self.host)?;
        let _reserved = self.reserve(identity)?;
        let pod = Pod { id: id.clone(), origin: Origin::Cri, sandbox, containers: Vec::new() };
        if let Err(error) = self.runtime().spawn(pod, &[], RunOptions::default()) {
            // The client never learns this id, so nobody else would remove what is left.
            let removal = self.runtime().find(id.as_str()).and_then(|pod| destroy(&pod));
            idempotent(removal).unwrap_or_else(report::warning);
            return Err(error);
        }
        Ok(id.to_string())
    }

    /// A kubelet that gave up on a slow call repeats it, and must not get two sandboxes.
    fn reserve(&self, identity: Identity) -> Result<Reservation<'_>> {
        let Identity { namespace, name, attempt, .. } = &identity;
        let taken = |state: &str| {
            let cause = format!("config.metadata: attempt {attempt} of {namespace}/{name} {state}");
            Err(Error::new(ErrorKind::Exists, cause))
        };
        let mut reserved = lock(&self.reservations.0);
        if let Some(id) = self.view.holder(&identity) {
            return taken(&format!("is the sandbox {id}"));
        }
        match reserved.insert(identity.clone()) {
            true => Ok(Reservation(&self.reservations, identity)),
            false => taken("is being made"),
        }
    }

    /// A kubelet has given the containers their grace periods before it calls this.
    pub(super) fn stop_sandbox(&self, id: &str) -> Result<()> {
        idempotent(self.view.sandbox(id).and_then(|pod| pod.handle.stop(Some(Duration::ZERO))))
    }

    pub(super) fn remove_sandbox(&self, id: &str) -> Result<()> {
        idempotent(self.view.sandbox(id).and_then(|pod| destroy(&pod.handle)))
    }

    pub(super) fn sandbox_status(
        &self,
        request: &v1::PodSandboxStatusRequest,
    ) -> Result<v1::PodSandboxStatusResponse> {
        let timestamp = describe::now();
        let pod = self.view.sandbox(&request.pod_sandbox_id)?;
        Ok(v1::PodSandboxStatusResponse {
            status: Some(describe::sandbox_status(&pod)),
            info: match request.verbose {
                true => describe::info("info", pod.handle.record()),
                false => HashMap::new(),
            },
            containers_statuses: pod.containers().map(describe::container_status).collect(),
            timestamp,
        })
    }

    pub(super) fn list_sandboxes(&self, filter: &v1::PodSandboxFilter) -> Vec<v1::PodSandbox> {
        let pods = self.view.pods();
        let wanted = pods.iter().filter(|pod| {
            pod.id().starts_with(&filter.id)
                && filter.state.is_none_or(|wanted| wanted.state == describe::sandbox_state(pod))
                && describe::selects(&filter.label_selector, &pod.notes.labels)
        });
        wanted.map(|pod| describe::sandbox(pod)).collect()
    }
}

fn destroy(pod: &PodHandle) -> Result<()> {
    pod.stop(Some(Duration::ZERO))?;
    pod.remove()
}
