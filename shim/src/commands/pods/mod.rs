//! The commands on pods that exist.

mod enter;
mod listing;
mod logs;
mod removal;
mod stats;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use podrun_runtime::record::{ContainerRecord, PodRecord};
use podrun_runtime::spec::Role;
use podrun_runtime::{Error, ErrorKind, Result};

use crate::cli::Installation;
use crate::text;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    List(listing::List),
    Status(listing::Status),
    Logs(logs::Logs),
    Stats(stats::Stats),
    Enter(enter::Enter),
    Stop(removal::Stop),
    Rm(removal::Remove),
    Gc(removal::Gc),
}

impl Command {
    pub(super) fn run(self, installation: &Installation) -> Result<ExitCode> {
        if matches!(self, Self::Enter(_) | Self::Stop(_) | Self::Rm(_) | Self::Gc(_)) {
            installation.refuse_dry_run("this command")?;
        }
        let runtime = &installation.runtime;
        match self {
            Self::List(command) => command.run(runtime),
            Self::Status(command) => command.run(runtime),
            Self::Logs(command) => command.run(runtime),
            Self::Stats(command) => command.run(runtime),
            Self::Enter(command) => command.run(runtime),
            Self::Stop(command) => command.run(runtime),
            Self::Rm(command) => command.run(runtime),
            Self::Gc(command) => command.run(runtime),
        }
    }
}

/// Pods, by name or by the file that `--uuid-file-save` wrote.
#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Selection {
    /// A UUID, the start of one, or [NAMESPACE/]NAME
    #[arg(value_name = "POD")]
    pods: Vec<String>,
    /// Read the UUID from this file
    #[arg(long, value_name = "FILE")]
    uuid_file: Option<PathBuf>,
}

impl Selection {
    fn names(self) -> Result<Vec<String>> {
        let read = |path: &Path| text::read(path).map(|text| vec![text.trim().to_owned()]);
        self.uuid_file
            .as_deref()
            .map_or(Ok(self.pods), read)
            .map_err(|error| error.about("--uuid-file"))
    }
}

/// What `stop` and `status` exit with for a file that cannot be read, as rkt's did.
fn unreadable(error: &Error) -> Result<ExitCode> {
    error.report();
    Ok(ExitCode::FAILURE)
}

/// The container that `--app` names, or else the pod's only app.
fn container<'a>(pod: &'a PodRecord, app: Option<&str>) -> Result<&'a ContainerRecord> {
    let is_meant = |it: &&ContainerRecord| match app {
        Some(app) => it.name.as_str() == app || title(it) == app,
        None => it.role == Role::App,
    };
    let found: Vec<_> = pod.containers.iter().filter(is_meant).collect();
    let names = || pod.containers.iter().map(title).collect::<Vec<_>>().join(", ");
    // A kubelet keeps earlier attempts under the same name.
    match (found.last(), app) {
        (Some(last), _) if found.iter().all(|it| title(it) == title(last)) => Ok(last),
        (Some(_), _) => Err(Error::invalid("the pod has several apps")
            .with_help(format!("choose with --app: {}", names()))),
        (None, app) => Err(Error::new(
            ErrorKind::NotFound,
            format!("the pod has no app {}", app.unwrap_or("yet")),
        )
        .with_help(format!("it has: {}", names()))),
    }
}

/// What its owner calls a container. The core knows a CRI container by its id.
fn title(container: &ContainerRecord) -> &str {
    container.notes["name"].as_str().unwrap_or(container.name.as_str())
}
