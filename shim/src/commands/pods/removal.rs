//! `podrun stop`, `podrun rm` and `podrun gc`.

use std::process::ExitCode;
use std::time::Duration;

use podrun_runtime::{Collect, Result, Runtime};

use super::{Selection, unreadable};
use crate::cli::{duration, output};
use crate::commands::for_each;

/// Stop pods, and wait until they have ended
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun stop --uuid-file=/run/kubelet.uuid")]
pub(in crate::commands) struct Stop {
    #[command(flatten)]
    selection: Selection,
    /// Kill them at once
    #[arg(long, conflicts_with = "grace_period")]
    force: bool,
    /// How long they have before they are killed [default: each pod's own]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    grace_period: Option<Duration>,
}

/// Delete pods that are not running, with their logs
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun rm 5bc080ca")]
pub(in crate::commands) struct Remove {
    #[command(flatten)]
    selection: Selection,
    /// Kill those that are running first
    #[arg(long)]
    force: bool,
}

/// Free what dead pods hold, and delete the old ones
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun gc --grace-period=0s")]
pub(in crate::commands) struct Gc {
    /// An exited pod is marked, and deleted once it has been marked for this long
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = duration::parse)]
    grace_period: Duration,
    /// A prepared pod is deleted at this age
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = duration::parse)]
    expire_prepared: Duration,
    /// Mark, and delete nothing
    #[arg(long)]
    mark_only: bool,
}

impl Stop {
    pub(super) fn run(self, runtime: &Runtime) -> Result<ExitCode> {
        let grace = self.grace_period.or(self.force.then_some(Duration::ZERO));
        let stop = |name: &String| {
            let pod = runtime.find(name)?;
            pod.stop(grace)?;
            output::print(format_args!("\"{}\"", pod.record().id))
        };
        self.selection
            .names()
            .map_or_else(|error| unreadable(&error), |names| for_each(&names, stop))
    }
}

impl Remove {
    pub(super) fn run(self, runtime: &Runtime) -> Result<ExitCode> {
        for_each(&self.selection.names()?, |name| {
            let pod = runtime.find(name)?;
            if self.force {
                pod.stop(Some(Duration::ZERO))?;
            }
            // A pod that was run with --rm goes when it stops.
            if !self.force || pod.directory().exists() {
                pod.remove()?;
            }
            output::print(format_args!("\"{}\"", pod.record().id))
        })
    }
}

impl Gc {
    pub(super) fn run(self, runtime: &Runtime) -> Result<ExitCode> {
        let Self { grace_period: grace, expire_prepared, mark_only } = self;
        for_each(
            &runtime.collect(Collect { grace, expire_prepared, mark_only })?,
            |(id, outcome)| {
                outcome.clone().map_err(|error| error.about(format_args!("pod {id}")))?;
                output::print(format_args!("Garbage collecting pod \"{id}\""))
            },
        )
    }
}
