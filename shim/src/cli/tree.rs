//! The commands that clap parses, and the tree of all commands for help, manuals and completions.

use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use podrun_runtime::Result;

use super::{Globals, image, usage};
use crate::{agent, kube, rkt, wrapper};

/// Runs the containers that a node needs before, beneath and beside Kubernetes, with no daemon
#[derive(Parser)]
#[command(
    name = "podrun",
    version,
    after_help = "Examples:
  podrun run --net=host busybox -- echo hello
  podrun play kube-proxy.yaml
  podrun list"
)]
struct Line {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    Play(kube::Play),
    Fetch(image::Fetch),
    #[command(subcommand)]
    Image(image::Command),
}

/// Whether [`main`] takes the command with this name.
pub(super) fn parses(name: &str) -> bool {
    name == "help" || Command::has_subcommand(name)
}

/// Every command, with those that read their own words.
pub(super) fn whole() -> clap::Command {
    let raw = rkt::commands().into_iter().chain([wrapper::command(), agent::command()]);
    Globals::allow_beneath(Line::command()).subcommands(raw)
}

/// Parses and runs a command.
pub(super) fn main(words: Vec<String>) -> Result<ExitCode> {
    let matches = whole().try_get_matches_from(with_program(words));
    let line = match matches.and_then(|matches| Line::from_arg_matches(&matches)) {
        Ok(line) => line,
        Err(error) => return Ok(usage(error)),
    };
    let installation = &line.globals.load()?;
    match line.command {
        Command::Play(command) => command.run(installation),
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
