//! Kubernetes manifests.

use std::process::ExitCode;

use podrun_runtime::Result;

use crate::cli::Installation;

/// Run pods from Kubernetes manifests
#[derive(clap::Args)]
pub(crate) struct Play {}

impl Play {
    pub(crate) fn run(self, _installation: &Installation) -> Result<ExitCode> {
        unimplemented!()
    }
}
