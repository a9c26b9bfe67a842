//! The commands that clap parses, and the tree of all commands for help, manuals and completions.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use podrun_runtime::{Context, Result, report};

use super::{check, image, manuals, pods, volume};
use crate::cli::{Globals, output, usage};
use crate::{agent, cri, kube, migrate, rkt, wrapper};

/// Runs the containers that a node needs before, beneath and beside Kubernetes, with no daemon
#[derive(Parser)]
#[command(
    name = "podrun",
    version,
    after_help = "Examples:
  podrun run --net=host busybox --exec=echo -- hello
  podrun play kube-proxy.yaml
  podrun list"
)]
struct Line {
    // First, because reading the command takes its flags out of the matches.
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Play(kube::Play),
    Down(kube::Down),
    #[command(flatten)]
    Pods(pods::Command),
    Fetch(image::Fetch),
    #[command(subcommand)]
    Image(image::Command),
    #[command(subcommand)]
    Volume(volume::Command),
    Migrate(migrate::Migrate),
    Check(check::Check),
    /// Print the version
    #[command(hide = true)]
    Version,
    /// No effect: images are checked against their digests
    #[command(hide = true)]
    Trust {
        #[arg(allow_hyphen_values = true)]
        _keys: Vec<String>,
    },
    /// Write the manual pages and the shell completions
    #[command(hide = true)]
    WriteManuals {
        share: PathBuf,
    },
}

/// Whether [`main`] takes the command with this name.
pub(super) fn is_command(name: &str) -> bool {
    name == "help" || Command::has_subcommand(name)
}

/// Every command, including those whose arguments clap does not parse.
pub(super) fn all_commands() -> clap::Command {
    let raw = rkt::commands().into_iter().chain([wrapper::command(), agent::command()]);
    Globals::allow_beneath(Line::command()).subcommands(raw)
}

/// Parses and runs a command.
pub(super) fn main(words: Vec<String>) -> Result<ExitCode> {
    let matches = all_commands().try_get_matches_from(with_program(words));
    let line = match matches.and_then(|matches| Line::from_arg_matches(&matches)) {
        Ok(line) => line,
        Err(error) => return Ok(usage(error)),
    };
    let installation = &line.globals.load()?;
    match line.command {
        Command::Play(command) => command.run(installation),
        Command::Down(command) => command.run(installation),
        Command::Volume(command) => command.run(installation),
        Command::Pods(command) => command.run(installation),
        Command::Migrate(command) => command.run(),
        Command::Check(command) => command.run(installation),
        Command::Version => {
            output::write(all_commands().render_version().as_bytes())?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Trust { .. } => {
            report::note("trust has no effect: images are checked against their digests");
            Ok(ExitCode::SUCCESS)
        }
        Command::WriteManuals { share } => {
            manuals::write([all_commands(), cri::Args::command()], &share)
                .context(|| format!("cannot write to {}", share.display()))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Fetch(command) => command.run(installation),
        Command::Image(command) => command.run(installation),
    }
}

/// Parses words that may hold nothing but global flags.
pub(super) fn globals(words: Vec<String>) -> Result<Globals, clap::Error> {
    let command = Globals::augment_args(clap::Command::new("podrun"));
    Globals::from_arg_matches(&command.try_get_matches_from(with_program(words))?)
}

fn with_program(words: Vec<String>) -> impl Iterator<Item = String> {
    std::iter::once("podrun".to_owned()).chain(words)
}
