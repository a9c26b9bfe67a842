//! What the agent remembers across restarts, as `agent.json` in the data directory.

use std::io::Write;
use std::path::{Path, PathBuf};

use podrun_runtime::{Context, report};
use serde::{Deserialize, Serialize};

use super::version::Version;

/// This is stored data.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memory {
    /// The last version that turned healthy.
    pub(super) good: Option<Version>,
    /// A version that did not, for as long as it is the one that is asked for.
    pub(super) bad: Option<Version>,
    #[serde(skip)]
    dir: PathBuf,
}

impl Memory {
    pub(super) fn load(dir: &Path) -> Self {
        let json = std::fs::read(dir.join("agent.json")).unwrap_or_default();
        Self { dir: dir.to_owned(), ..serde_json::from_slice(&json).unwrap_or_default() }
    }

    /// A kubelet is worth running even if this cannot be written.
    pub(super) fn update(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.as_file().sync_all()?;
            Ok(file.persist(self.dir.join("agent.json")).map(drop)?)
        };
        write().context(|| "cannot save the kubelet's version").unwrap_or_else(report::warning);
    }
}
