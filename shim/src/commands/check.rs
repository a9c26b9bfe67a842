//! `podrun check`.

use std::process::ExitCode;

use podrun_runtime::{Error, Finding, Result};
use serde_json::json;

use crate::cli::Installation;
use crate::cli::output::{self, Format};

/// Say what this host supports, and how to mend what it lacks
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  sudo podrun check")]
pub(super) struct Check {
    /// How to print
    #[arg(long, default_value = "table")]
    format: Format,
}

impl Check {
    pub(super) fn run(self, installation: &Installation) -> Result<ExitCode> {
        let findings = installation.runtime.survey();
        let mut entries = Vec::new();
        for Finding { subject, required, outcome, .. } in &findings {
            let (verdict, detail, help) = match outcome {
                Ok(detail) => ("ok", detail.clone(), None),
                Err(error) => {
                    (if *required { "error" } else { "warning" }, error.to_string(), error.help())
                }
            };
            if self.format == Format::Table {
                output::print(format_args!("{verdict:8}{subject:16}{detail}"))?;
                help.map_or(Ok(()), |help| output::print(format_args!("{:24}help: {help}", "")))?;
            }
            entries.push(
                json!({"subject": subject, "status": verdict, "detail": detail, "help": help}),
            );
        }
        if self.format != Format::Table {
            self.format.json(&entries)?;
        }
        match findings.iter().any(|finding| finding.required && finding.outcome.is_err()) {
            true => Err(Error::failed("this host cannot run pods as it is")),
            false => Ok(ExitCode::SUCCESS),
        }
    }
}
