//! `podrun stats`.

use std::process::ExitCode;

use podrun_runtime::{ErrorKind, Result, Runtime};
use serde_json::json;

use super::title;
use crate::cli::output::{Format, Table, bytes};

/// Show what running containers use
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun stats --format=json")]
pub(in crate::commands) struct Stats {
    /// A UUID, the start of one, or [NAMESPACE/]NAME [default: every running pod]
    #[arg(value_name = "POD")]
    pods: Vec<String>,
    /// Leave out the line of headings
    #[arg(long)]
    no_legend: bool,
    /// How to print
    #[arg(long, default_value = "table")]
    format: Format,
}

impl Stats {
    pub(super) fn run(self, runtime: &Runtime) -> Result<ExitCode> {
        let pods = match self.pods.is_empty() {
            true => runtime.pods()?,
            false => self.pods.iter().map(|name| runtime.find(name)).collect::<Result<_>>()?,
        };
        let (mut table, mut entries) =
            (Table::new(&["UUID", "APP", "CPU TIME", "MEMORY", "PIDS"]), Vec::new());
        for pod in &pods {
            let stats = match pod.stats() {
                Err(error) if error.kind() == ErrorKind::WrongState && self.pods.is_empty() => {
                    continue;
                }
                stats => stats?,
            };
            let record = pod.record();
            for (app, usage) in record
                .containers
                .iter()
                .filter_map(|it| Some((title(it), stats.containers.get(&it.name)?)))
            {
                let cpu = format!("{:.2}s", usage.cpu.as_secs_f64());
                table.row([
                    &record.id.as_str()[..8],
                    app,
                    &cpu,
                    &bytes(usage.working_set),
                    &usage.pids.to_string(),
                ]);
                entries.push(json!({
                    "uuid": record.id, "app": app, "cpu_nanoseconds": usage.cpu.as_nanos() as u64,
                    "memory_bytes": usage.memory, "working_set_bytes": usage.working_set, "pids": usage.pids,
                }));
            }
        }
        match self.format {
            Format::Table => table.print(!self.no_legend)?,
            format => format.json(&entries)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
