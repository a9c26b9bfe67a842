//! The CoreOS wrappers.

use std::process::ExitCode;

use podrun_runtime::Result;

use crate::cli::Globals;

pub(crate) fn main(_globals: Globals, _args: Vec<String>) -> Result<ExitCode> {
    unimplemented!()
}

pub(crate) fn command() -> clap::Command {
    clap::Command::new("wrapper")
}
