//! `podrun image` and `podrun fetch`.

use std::process::ExitCode;

use podrun_runtime::Result;
use podrun_runtime::image::Image;

use super::Installation;
use super::globals::Flag;

/// The global flags that concern registries.
pub(super) const FLAGS: &[Flag] = &[];

/// What those flags say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registry {}

/// How to get one image.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pull {}

/// The image with this name, pulled if `pull` says so.
pub(crate) fn get(_installation: &Installation, _name: &str, _pull: &Pull) -> Result<Image> {
    unimplemented!()
}

/// Pull images
#[derive(clap::Args)]
pub(crate) struct Fetch {}

impl Fetch {
    pub(crate) fn run(self, _installation: &Installation) -> Result<ExitCode> {
        unimplemented!()
    }
}

/// Manage stored images
#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _installation: &Installation) -> Result<ExitCode> {
        unimplemented!()
    }
}
