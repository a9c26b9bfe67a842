//! The calls about containers.

use std::collections::HashMap;
use std::time::Duration;

use k8s_cri::v1;
use podrun_runtime::spec::AppArmor;
use podrun_runtime::{Context, Error, ErrorKind, Result};

use super::call::idempotent;
use super::node::Node;
use super::translate::{self, Surroundings, required};
use super::view::Container;
use super::{apparmor, describe, id};

impl Node {
    /// The request's own copy of the sandbox's configuration is not read: the sandbox's record
    /// says what was really made.
    pub(super) fn create_container(&self, request: v1::CreateContainerRequest) -> Result<String> {
        let config = required(request.config, "config")?;
        let pod = self.view.sandbox(&request.pod_sandbox_id)?;
        pod.require_ready()?;
        let name = config.image.as_ref().map_or("", |spec| &spec.image);
        let (image, summary) = self.stored_image(name).context(|| "config.image.image")?;
        let id = id::random()?;
        let siblings = pod.containers().map(|it| (it.notes.id.as_str(), &it.record.name)).collect();
        let surroundings = Surroundings {
            id: &id,
            host: &self.host,
            sandbox: &pod.notes,
            siblings,
            tags: &summary.tags,
            digests: &summary.repo_digests,
        };
        let container =
            translate::container(config, &surroundings).map_err(translate::within("config"))?;
        if let AppArmor::Profile(profile) = &container.security.apparmor {
            apparmor::require(profile).context(|| "config.linux.security_context.apparmor")?;
        }
        pod.handle.create_container(container, &image)?;
        Ok(id)
    }

    pub(super) fn start_container(&self, id: &str) -> Result<()> {
        let found = self.view.container(id)?;
        found.handle().start_container(found.name())
    }

    pub(super) fn stop_container(&self, id: &str, seconds: i64) -> Result<()> {
        // Over a century, and safe to add to a clock.
        let grace = Duration::from_secs(seconds.clamp(0, u32::MAX.into()).unsigned_abs());
        let stop = || {
            let found = self.view.container(id)?.running()?;
            found.handle().stop_container(found.name(), grace)
        };
        match stop() {
            // It is not running, or its whole sandbox has just stopped.
            Err(error) if error.kind() == ErrorKind::WrongState => Ok(()),
            outcome => idempotent(outcome),
        }
    }

    pub(super) fn remove_container(&self, id: &str) -> Result<()> {
        let found = self.view.container(id);
        idempotent(found.and_then(|found| found.handle().remove_container(found.name())))
    }

    pub(super) fn update_container(
        &self,
        request: v1::UpdateContainerResourcesRequest,
    ) -> Result<()> {
        if request.windows.is_some() {
            return Err(Error::new(ErrorKind::Unsupported, "windows: this is a Linux host"));
        }
        let limits = translate::resources::limits(&required(request.linux, "linux")?);
        let limits = limits.map_err(translate::within("linux"))?;
        let found = self.view.container(&request.container_id)?;
        found.handle().update_resources(found.name(), limits)
    }

    pub(super) fn reopen_log(&self, id: &str) -> Result<()> {
        let found = self.view.container(id)?.running()?;
        found.handle().reopen_log(found.name())
    }

    pub(super) fn container_status(
        &self,
        request: &v1::ContainerStatusRequest,
    ) -> Result<v1::ContainerStatusResponse> {
        let found = self.view.container(&request.container_id)?;
        let Container { pod, record, .. } = found.get();
        // Scripts read the first two from `crictl inspect`, under containerd's names.
        let info = || serde_json::json!({"pid": record.pid.unwrap_or(0), "sandboxID": pod.id(), "app": record.name});
        Ok(v1::ContainerStatusResponse {
            status: Some(describe::container_status(found.get())),
            info: match request.verbose {
                true => describe::info("info", &info()),
                false => HashMap::new(),
            },
        })
    }

    pub(super) fn list_containers(&self, filter: &v1::ContainerFilter) -> Vec<v1::Container> {
        let pods = self.view.pods();
        let containers = pods.iter().flat_map(|pod| pod.containers());
        containers.filter(|&it| matches(filter, it)).map(describe::container).collect()
    }
}

/// Whether `container` passes `filter`. An id may be cut short, as crictl prints it.
pub(super) fn matches(filter: &v1::ContainerFilter, container: Container<'_>) -> bool {
    container.notes.id.starts_with(&filter.id)
        && container.pod.id().starts_with(&filter.pod_sandbox_id)
        && filter.state.is_none_or(|wanted| wanted.state == describe::container_state(container))
        && describe::selects(&filter.label_selector, &container.notes.labels)
}
