//! What the calls share, and the calls about the runtime as a whole.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use k8s_cri::v1;
use podrun_runtime::{Result, Runtime};

use super::call::message;
use super::sandboxes::Reservations;
use super::stats::Samples;
use super::stream::Streams;
use super::translate::{CgroupDriver, HANDLERS, Host};
use super::view::View;
use super::{apparmor, describe};
use crate::cli::Installation;

/// The server's state.
pub(super) struct Node {
    pub(super) installation: Installation,
    pub(super) host: Host,
    pub(super) view: Arc<View>,
    pub(super) streams: Arc<Streams>,
    pub(super) reservations: Reservations,
    pub(super) samples: Samples,
}

impl Node {
    /// Reads the pods that exist, and starts the background tasks.
    pub(super) async fn start(
        installation: Installation,
        driver: CgroupDriver,
        stream_address: SocketAddr,
    ) -> Result<Arc<Self>> {
        let streams = Streams::start(stream_address).await?;
        installation.runtime.create()?;
        let view = View::start(installation.runtime.clone())?;
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Arc::new(Self {
            installation,
            host: Host { name, driver, apparmor: apparmor::prepare() },
            view,
            streams,
            reservations: Reservations::default(),
            samples: Samples::default(),
        }))
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.installation.runtime
    }

    pub(super) fn version() -> v1::VersionResponse {
        v1::VersionResponse {
            // The only value that a kubelet accepts.
            version: "0.1.0".into(),
            runtime_name: "podrun".into(),
            runtime_version: env!("CARGO_PKG_VERSION").into(),
            runtime_api_version: "v1".into(),
        }
    }

    /// The CNI configuration is read afresh, since a network add-on writes it after the start.
    pub(super) fn status(&self, verbose: bool) -> v1::StatusResponse {
        let ready = |name: &str| v1::RuntimeCondition {
            r#type: name.into(),
            status: true,
            ..Default::default()
        };
        let mut network = ready("NetworkReady");
        if let Err(error) = self.runtime().settings().cni.check_first() {
            network.status = false;
            network.reason = "NetworkPluginNotReady".into();
            network.message = message(&error);
        }
        let features =
            v1::RuntimeHandlerFeatures { recursive_read_only_mounts: true, user_namespaces: false };
        let handler =
            |name: &str| v1::RuntimeHandler { name: name.into(), features: Some(features) };
        v1::StatusResponse {
            status: Some(v1::RuntimeStatus { conditions: vec![ready("RuntimeReady"), network] }),
            info: match verbose {
                true => describe::info("config", self.runtime().settings()),
                false => HashMap::new(),
            },
            runtime_handlers: HANDLERS.map(handler).into(),
            features: Some(v1::RuntimeFeatures { supplemental_groups_policy: true }),
        }
    }

    pub(super) fn config(&self) -> v1::RuntimeConfigResponse {
        let driver = match self.host.driver {
            CgroupDriver::Systemd => v1::CgroupDriver::Systemd,
            CgroupDriver::Cgroupfs => v1::CgroupDriver::Cgroupfs,
        };
        let linux = v1::LinuxRuntimeConfiguration { cgroup_driver: driver.into() };
        v1::RuntimeConfigResponse { linux: Some(linux) }
    }
}
