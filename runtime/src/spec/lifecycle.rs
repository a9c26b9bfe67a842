//! When a container starts, restarts and stops, and how its health is judged.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The rules that the supervisor applies to one container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lifecycle {
    /// Its place in the pod's order.
    pub role: Role,
    /// Whether it starts again after it ends.
    pub restart: Restart,
    /// Holds back the other probes until it passes, and stops the container if it never does.
    pub startup: Option<Probe>,
    /// Stops the container when it fails.
    pub liveness: Option<Probe>,
    /// Decides whether the container is ready.
    pub readiness: Option<Probe>,
    /// Runs right after the start. The container is stopped if it fails.
    pub post_start: Option<Action>,
    /// Runs before the stop signal, within the grace period.
    pub pre_stop: Option<Action>,
    /// The time from being asked to stop to being killed.
    pub grace: Duration,
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self {
            role: Role::App,
            restart: Restart::Never,
            startup: None,
            liveness: None,
            readiness: None,
            post_start: None,
            pre_stop: None,
            grace: Duration::from_secs(30),
        }
    }
}

/// A container's place in the pod's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Must succeed before the next container starts.
    Init,
    /// Must have started before the next container starts, and stops after the apps.
    Sidecar,
    /// Starts after those, together with the other apps.
    App,
}

/// Whether a container starts again after it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    /// No.
    Never,
    /// Unless it exited with 0.
    OnFailure,
    /// Yes.
    Always,
}

/// A repeated check of a container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    /// The check.
    pub action: Action,
    /// The time from the container's start to the first check.
    pub delay: Duration,
    /// The time between checks.
    pub period: Duration,
    /// The time that one check may take.
    pub timeout: Duration,
    /// How many must pass in a row.
    pub successes: u32,
    /// How many must fail in a row.
    pub failures: u32,
    /// Replaces the container's grace period when this probe stops it.
    pub grace: Option<Duration>,
}

/// What a probe or a hook does. A host of `None` is the pod's own address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Runs a command in the container; it must exit with 0.
    Exec(Vec<String>),
    /// Makes a GET request; the status must be from 200 to 399.
    Http(Http),
    /// Opens a connection.
    Tcp {
        /// Where to.
        host: Option<String>,
        /// The port.
        port: u16,
    },
    /// Asks the gRPC health service on the pod's own address.
    Grpc {
        /// The port.
        port: u16,
        /// The service to ask about; empty for the whole server.
        service: String,
    },
    /// Waits.
    Sleep(Duration),
}

/// A GET request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Http {
    /// Uses TLS, without checking the certificate, as a kubelet does.
    pub tls: bool,
    /// Where to.
    pub host: Option<String>,
    /// The port.
    pub port: u16,
    /// The path, with any query.
    pub path: String,
    /// Further headers.
    pub headers: Vec<(String, String)>,
}
