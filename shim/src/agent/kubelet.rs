//! Starts and stops kubelets, through the wrapper: as transient units, or else as children.

use std::cell::Cell;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use podrun_runtime::spec::Action;
use podrun_runtime::{Context, Error, Result, host, notify, probe};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, PidfdFlags};

use super::version::Version;
use crate::cli::Globals;
use crate::rkt::Line;
use crate::rkt::value::health;
use crate::wrapper::{Program, Recipe, Variables, kubelet};

/// With no address to ask, a kubelet that lasts this long is taken to be healthy.
const SURVIVAL: Duration = Duration::from_secs(10);

pub(super) struct Launcher {
    /// The wrapper's command line, for some version.
    pub(super) line: Line,
    pub(super) args: Vec<String>,
    globals: Vec<String>,
    variables: Variables,
    repository: String,
    patience: Duration,
    signals: SignalFd,
    is_stopping: Cell<bool>,
}

/// A kubelet that has been started.
pub(super) struct Kubelet {
    pub(super) version: Version,
    /// The wrapper, or the `systemd-run` that waits for it.
    process: Child,
    pidfd: OwnedFd,
    unit: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wake {
    Timeout,
    Ended,
    Stop,
}

impl Launcher {
    /// Checks the wrapper's variables. `patience` is how long a kubelet has to turn healthy.
    pub(super) fn new(
        globals: &Globals,
        args: Vec<String>,
        mut variables: Variables,
        patience: Duration,
    ) -> Result<Self> {
        if variables.get("KUBELET_IMAGE").is_some() {
            return Err(Error::invalid(
                "KUBELET_IMAGE names one version, and the agent chooses among many",
            )
            .with_help("set KUBELET_IMAGE_URL, and KUBELET_PINNED_VERSION if it is to stay"));
        }
        let repository = variables.get("KUBELET_IMAGE_URL").or(variables.get("KUBELET_ACI"));
        let repository = repository.unwrap_or(kubelet::IMAGE).to_owned();
        variables.0.insert("KUBELET_IMAGE_TAG".to_owned(), "any".to_owned());
        let line = Recipe::read(Program::Kubelet, &variables)?.line(globals, &args, &variables)?;
        let mask = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
        let signals =
            mask.thread_block().and_then(|()| SignalFd::with_flags(&mask, SfdFlags::SFD_CLOEXEC));
        let (signals, globals) =
            (signals.context(|| "cannot listen for signals")?, globals.words());
        Ok(Self {
            line,
            args,
            globals,
            variables,
            repository,
            patience,
            signals,
            is_stopping: Cell::new(false),
        })
    }

    pub(super) fn image(&self, version: &Version) -> String {
        format!("{}:{version}", self.repository)
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.get()
    }

    pub(super) fn start(&self, version: &Version) -> Result<Kubelet> {
        let program = std::env::current_exe().context(|| "cannot find podrun itself")?;
        // After an upgrade, the kernel's name for the old file.
        let program = program.to_string_lossy().trim_end_matches(" (deleted)").to_owned();
        let words =
            [&self.globals[..], &["wrapper".to_owned(), "kubelet".to_owned()], &self.args].concat();
        let unit = host::has_systemd().then(|| format!("kubelet-{version}.service"));
        let mut command = Command::new(unit.as_ref().map_or(program.as_str(), |_| "systemd-run"));
        if let Some(unit) = &unit {
            // An agent that was killed may have left it running.
            stop_unit(unit);
            command
                .args(["--quiet", "--wait", "--collect", "--property=Delegate=yes"])
                .arg(format!("--unit={unit}"));
            command.args(notify::own_service().map(|own| format!("--property=BindsTo={own}")));
            let passed = self.variables.0.keys().filter(|key| {
                Variables::is_wrappers(key)
                    || key.to_uppercase().ends_with("_PROXY")
                    || *key == "PODRUN_DIR"
            });
            // With no value, each is taken from the environment, and so stays out of `ps`.
            command.args(passed.map(|key| format!("--setenv={key}"))).args(["--", &program]);
        }
        command.args(
            words
                .iter()
                .map(|word| if unit.is_some() { word.replace('$', "$$") } else { word.clone() }),
        );
        command
            .env("KUBELET_IMAGE_TAG", version.to_string())
            .env_remove("NOTIFY_SOCKET")
            .stdin(Stdio::null());
        let process = command.spawn().context(|| format!("cannot start the kubelet {version}"))?;
        let pidfd = rustix::process::pidfd_open(Pid::from_child(&process), PidfdFlags::empty());
        Ok(Kubelet {
            version: version.clone(),
            pidfd: pidfd.context(|| "cannot hold the kubelet")?,
            process,
            unit,
        })
    }

    /// Waits for a signal, for the end of `kubelet`, or for `time` to pass.
    pub(super) fn wait(&self, kubelet: Option<&Kubelet>, time: Option<Duration>) -> Wake {
        let sources = [self.signals.as_fd()].into_iter().chain(kubelet.map(|it| it.pidfd.as_fd()));
        let mut waits: Vec<_> =
            sources.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        let _ =
            rustix::event::poll(&mut waits, time.and_then(|time| time.try_into().ok()).as_ref());
        match waits.iter().position(|wait| !wait.revents().is_empty()) {
            Some(0) => (self.is_stopping.set(true), Wake::Stop).1,
            Some(_) => Wake::Ended,
            None => Wake::Timeout,
        }
    }

    /// A kubelet may answer once and then fail to start, so it has to pass three times in a row.
    pub(super) fn turns_healthy(&self, kubelet: &Kubelet) -> bool {
        let found = || {
            health::url(&kubelet::health_url(&self.line, &self.args, &self.variables).ok()?).ok()
        };
        let check = self.line.health.request.clone().or_else(found).map(Action::Http);
        let (began, mut passes) = (Instant::now(), 0);
        while began.elapsed() < self.patience && passes < 3 {
            notify::send(&[("EXTEND_TIMEOUT_USEC", "30000000")]);
            if self.wait(Some(kubelet), Some(Duration::from_secs(1))) != Wake::Timeout {
                return false;
            }
            let passed = match &check {
                Some(check) => {
                    probe::check(check, [127, 0, 0, 1].into(), Duration::from_secs(5)).is_ok()
                }
                None => began.elapsed() >= SURVIVAL.min(self.patience / 2),
            };
            passes = if passed { passes + 1 } else { 0 };
        }
        passes > 0
    }
}

impl Kubelet {
    /// Ends it, within its supervisor's grace period, and returns its version.
    pub(super) fn stop(mut self) -> Version {
        match &self.unit {
            Some(unit) => stop_unit(unit),
            None => {
                _ = rustix::process::pidfd_send_signal(&self.pidfd, rustix::process::Signal::TERM)
            }
        }
        let mut ended = [PollFd::new(&self.pidfd, PollFlags::IN)];
        let _ = rustix::event::poll(&mut ended, Duration::from_secs(60).try_into().ok().as_ref());
        let _ = (self.process.kill(), self.process.wait());
        self.version
    }
}

fn stop_unit(unit: &str) {
    let _ = Command::new("systemctl")
        .args(["stop", unit])
        .env_remove("NOTIFY_SOCKET")
        .stderr(Stdio::null())
        .status();
}
