//! `podrun agent`: keeps a node's kubelet at the version that it should run.
//!
//! A version is a tag of the kubelet's image. A new one is pulled while the old kubelet runs, and is
//! kept only if it turns healthy.

mod api;
mod kubelet;
mod memory;
mod version;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use podrun_runtime::{Context, Error, Result, host, notify, report};

use self::api::Cluster;
use self::kubelet::{Kubelet, Launcher, Wake};
use self::memory::Memory;
use self::version::Version;
use crate::cli::image::{self, Pull};
use crate::cli::{self, Globals, Installation, duration};
use crate::wrapper::Variables;

/// How long after the end of a kubelet the next one starts.
const RESTART_PAUSE: Duration = Duration::from_secs(2);

struct Agent<'a> {
    installation: &'a Installation,
    launcher: Launcher,
    /// `None` while a version is pinned.
    cluster: Option<Cluster>,
    pin: Option<Version>,
    /// For a first start with no API server to ask.
    fallback: Option<Version>,
    memory: Memory,
    running: Option<Kubelet>,
    period: Duration,
    /// The last complaint, which is not made again.
    complaint: Option<String>,
}

/// `args` are the kubelet's.
pub(crate) fn main(globals: Globals, args: Vec<String>) -> Result<ExitCode> {
    if matches!(&args[..], [only] if ["-h", "--help"].contains(&only.as_str())) {
        return cli::output::print(command().render_help()).map(|()| ExitCode::SUCCESS);
    }
    let variables = Variables::of_process()?;
    let version = |key: &'static str| {
        variables.get(key).map(str::parse::<Version>).transpose().context(|| key)
    };
    let time = |key: &'static str, seconds| {
        variables.get(key).map_or(Ok(Duration::from_secs(seconds)), duration::parse).context(|| key)
    };
    let (pin, period) = (version("KUBELET_PINNED_VERSION")?, time("KUBELET_POLL_PERIOD", 30)?);
    let fallback = version("KUBELET_IMAGE_TAG")?.or(version("KUBELET_VERSION")?);
    let launcher =
        Launcher::new(&globals, args, variables.clone(), time("KUBELET_START_TIMEOUT", 120)?)?;
    let installation = &launcher.line.globals.load()?;
    installation.refuse_dry_run("the agent")?;
    let cluster = pin.is_none().then(|| Cluster::of(&launcher.line, &launcher.args)).transpose()?;
    host::require_root()?;
    installation.runtime.create()?;
    let memory = Memory::load(&installation.runtime.settings().dir);
    let period = period.max(Duration::from_millis(100));
    Agent {
        installation,
        launcher,
        cluster,
        pin,
        fallback,
        memory,
        running: None,
        period,
        complaint: None,
    }
    .run()
}

/// For help, manuals and completions.
pub(crate) fn command() -> clap::Command {
    clap::Command::new("agent")
        .bin_name("podrun agent")
        .about("Keep this node's kubelet at the version that it should run")
        .arg(clap::arg!([ARGS]... "The kubelet's own arguments").allow_hyphen_values(true))
        .after_help(
            "It takes kubelet-wrapper's variables, and these:
  KUBELET_PINNED_VERSION  Run this version, and ask no API server
  KUBELET_POLL_PERIOD     How often to read the Node [default: 30s]
  KUBELET_START_TIMEOUT   How long a new version has to turn healthy [default: 120s]

Example:
  KUBELET_IMAGE_URL=example.com/kubelet podrun agent --kubeconfig=/etc/kubernetes/kubelet.conf",
        )
}

impl Agent<'_> {
    fn run(mut self) -> Result<ExitCode> {
        let mut next_look = Instant::now();
        while !self.launcher.is_stopping() {
            if self.running.is_none() || self.pin.is_none() && Instant::now() >= next_look {
                self.reconcile()?;
                next_look = Instant::now() + self.period;
            }
            let pause = match (&self.running, &self.pin) {
                (None, _) => Some(self.period.min(Duration::from_secs(10))),
                (Some(_), None) => Some(next_look.saturating_duration_since(Instant::now())),
                (Some(_), Some(_)) => None,
            };
            if self.launcher.wait(self.running.as_ref(), pause) == Wake::Ended
                && let Some(ended) = self.running.take()
            {
                let version = ended.stop();
                report::warning(format_args!("the kubelet {version} has ended, and starts again"));
                if self.launcher.wait(None, Some(RESTART_PAUSE)) != Wake::Stop {
                    self.running = Some(self.launcher.start(&version)?);
                }
            }
        }
        self.running.map(Kubelet::stop);
        Ok(ExitCode::SUCCESS)
    }

    /// Moves to the version that should run, if that can be done, and sees that some kubelet runs.
    fn reconcile(&mut self) -> Result<()> {
        let outcome = self.wanted().and_then(|wanted| self.move_to(&wanted));
        let complaint = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if complaint != self.complaint && !self.launcher.is_stopping() {
            complaint.iter().for_each(report::warning);
        }
        self.complaint = complaint;
        let standby = self.memory.good.clone().or(self.fallback.clone());
        if let (None, Some(version), false) = (&self.running, standby, self.launcher.is_stopping())
        {
            report::line(format_args!("running the kubelet {version} meanwhile"));
            self.running = Some(self.launcher.start(&version)?);
            announce(&version);
        }
        Ok(())
    }

    fn wanted(&self) -> Result<Version> {
        match (&self.pin, &self.cluster) {
            (Some(pin), _) => Ok(pin.clone()),
            (None, Some(cluster)) => cluster.wanted(self.memory.good.as_ref()),
            (None, None) => Err(Error::failed("nothing names a version")),
        }
    }

    fn move_to(&mut self, wanted: &Version) -> Result<()> {
        let current = self.running.as_ref().map(|kubelet| &kubelet.version);
        // With nothing else to run, a version that has failed is still the best there is.
        let has_standby =
            current.or(self.memory.good.as_ref()).is_some_and(|other| other != wanted);
        match &self.memory.bad {
            Some(bad) if bad == wanted && has_standby => return Err(unhealthy(wanted)),
            Some(_) => self.memory.update(|memory| memory.bad = None),
            None => {}
        }
        if current == Some(wanted) {
            return Ok(());
        }
        let _image = image::get(self.installation, &self.launcher.image(wanted), &Pull::default())
            .context(|| format!("not moving to the kubelet {wanted}"))?;
        let previous = self.running.take().map(Kubelet::stop);
        report::line(format_args!("starting the kubelet {wanted}"));
        let kubelet = self.launcher.start(wanted)?;
        // One that has been healthy before is not on trial: it may only be waiting for its cluster.
        if self.memory.good.as_ref() == Some(wanted) || self.launcher.turns_healthy(&kubelet) {
            self.memory.update(|memory| memory.good = Some(wanted.clone()));
            self.running = Some(kubelet);
            announce(wanted);
            return Ok(());
        }
        kubelet.stop();
        if self.launcher.is_stopping() {
            return Ok(());
        }
        self.memory.update(|memory| memory.bad = Some(wanted.clone()));
        if let Some(version) = previous.or(self.memory.good.clone()) {
            report::line(format_args!("rolling back to the kubelet {version}"));
            self.running = Some(self.launcher.start(&version)?);
            announce(&version);
        }
        Err(unhealthy(wanted))
    }
}

fn unhealthy(version: &Version) -> Error {
    Error::failed(format!("the kubelet {version} did not turn healthy"))
        .with_help("it is tried again once another version has been asked for")
}

fn announce(version: &Version) {
    notify::send(&[("READY", "1"), ("STATUS", &format!("Running the kubelet {version}"))]);
}
