//! What the global flags, the environment and the configuration file come to.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use podrun_runtime::image::Registries;
use podrun_runtime::policy::Policy;
use podrun_runtime::{CniPaths, Error, Result, Runtime, Settings, report};

use super::config;
use super::globals::{self, Globals};

const DEFAULT_DIR: &str = "/var/lib/podrun";
const PLUGIN_DIRS: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

/// The core, and the settings that only the front ends need.
#[derive(Clone, Debug)]
pub(crate) struct Installation {
    pub(crate) runtime: Runtime,
    /// If this is set, a command must change nothing.
    pub(crate) dry_run: Option<DryRun>,
    pub(crate) insecure: Insecure,
    pub(crate) registries: Registries,
}

/// What the global flags write to.
#[derive(Debug, Default)]
pub(crate) struct Options {
    pub(super) dir: Option<PathBuf>,
    pub(super) config: Option<PathBuf>,
    pub(super) debug: bool,
    pub(super) dry_run: Option<DryRun>,
    pub(super) cni: CniPaths,
    pub(super) policy: Policy,
    pub(super) insecure: Insecure,
    pub(super) trust_keys: bool,
    pub(super) system_config: Option<PathBuf>,
    pub(super) local_config: Option<PathBuf>,
    pub(super) user_config: Option<PathBuf>,
    pub(super) registries: Registries,
}

/// How a dry run shows what would be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DryRun {
    Table,
    Json,
}

impl DryRun {
    pub(super) fn parse(text: &str) -> Result<Option<Self>> {
        match (text, globals::boolean(text)) {
            ("json", _) => Ok(Some(Self::Json)),
            ("table", _) | (_, Ok(true)) => Ok(Some(Self::Table)),
            (_, Ok(false)) => Ok(None),
            _ => Err(Error::invalid(format!("{text:?} is not a format"))
                .with_help("write --dry-run or --dry-run=json")),
        }
    }
}

/// The checks that `--insecure-options` turns off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Insecure {
    /// Any certificate will do for a registry.
    pub(crate) tls: bool,
    /// A registry may speak plain HTTP.
    pub(crate) http: bool,
    /// Apps get every capability.
    pub(crate) capabilities: bool,
    /// No path is masked or made read-only.
    pub(crate) paths: bool,
    /// Apps get no system call filter.
    pub(crate) seccomp: bool,
}

impl FromStr for Insecure {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        /// The first four concern signatures, which podrun never asks for.
        const KNOWN: &str =
            "none image ondisk pubkey tls http capabilities paths seccomp all-fetch all-run all";
        let items = || text.split(',').map(str::to_lowercase).filter(|item| !item.is_empty());
        if let Some(item) = items().find(|item| !KNOWN.split(' ').any(|known| known == item)) {
            let help = match super::nearest(&item, KNOWN.split(' ')) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None => format!("choose from: {KNOWN}"),
            };
            return Err(Error::invalid(format!("there is no option {item:?}")).with_help(help));
        }
        let has = |name, group| items().any(|item| [name, group, "all"].contains(&item.as_str()));
        Ok(Self {
            tls: has("tls", "all-fetch"),
            http: has("http", "all-fetch"),
            capabilities: has("capabilities", "all-run"),
            paths: has("paths", "all-run"),
            seccomp: has("seccomp", "all-run"),
        })
    }
}

impl Globals {
    /// Merges the flags with `PODRUN_DIR` and the configuration file, in that order of strength.
    /// A flag replaces the whole of the key that has its name.
    pub(crate) fn load(&self) -> Result<Installation> {
        let mut options = Options::default();
        for (flag, value) in &self.given {
            flag.apply_text(&mut options, value)
                .map_err(|error| error.about(format_args!("--{}", flag.name)))?;
        }
        let typed_dir = options.dir.clone();
        config::apply(&mut options, |name| self.given.iter().any(|(flag, _)| flag.name == name))?;
        let dir = match (typed_dir, std::env::var_os("PODRUN_DIR").filter(|dir| !dir.is_empty())) {
            (None, Some(dir)) => std::path::absolute(dir)
                .map_err(|error| Error::invalid(format!("PODRUN_DIR: {error}")))?,
            _ => options.dir.take().unwrap_or_else(|| DEFAULT_DIR.into()),
        };
        options.report_idle_flags();
        let cni = options.cni_paths();
        options.registries.auth_dirs =
            options.rkt_directories().map(|it| it.join("auth.d")).collect();
        let Options { policy, debug, dry_run, insecure, mut registries, .. } = options;
        (registries.allow_http, registries.skip_tls_verification) = (insecure.http, insecure.tls);
        let runtime = Runtime::new(Settings { dir, policy, cni, debug });
        Ok(Installation { runtime, dry_run, insecure, registries })
    }
}

impl Installation {
    /// Fails in a dry run, for a command that has no way to pretend.
    pub(crate) fn refuse_dry_run(&self, command: &str) -> Result<()> {
        match self.dry_run {
            Some(_) => Err(Error::invalid(format!("--dry-run: {command} has none"))
                .with_help("it is for run, play and the wrappers; nothing has been changed")),
            None => Ok(()),
        }
    }
}

impl Options {
    /// rkt's configuration directories, strongest first.
    fn rkt_directories(&self) -> impl Iterator<Item = &Path> {
        let local = self.local_config.as_deref().unwrap_or(Path::new("/etc/rkt"));
        let system = self.system_config.as_deref().unwrap_or(Path::new("/usr/lib/rkt"));
        self.user_config.as_deref().into_iter().chain([local, system])
    }

    fn cni_paths(&self) -> CniPaths {
        let mut paths = self.cni.clone();
        if paths.conf_dirs.is_empty() {
            let local = self.local_config.as_deref().unwrap_or(Path::new("/etc/rkt"));
            let roots = [Path::new("/etc/podrun"), local, Path::new("/etc/cni")];
            let roots = self.user_config.as_deref().into_iter().chain(roots);
            paths.conf_dirs = roots.map(|root| root.join("net.d")).collect();
        }
        if paths.bin_dirs.is_empty() {
            paths.bin_dirs = PLUGIN_DIRS.map(PathBuf::from).into();
        }
        paths
    }

    fn report_idle_flags(&self) {
        if self.trust_keys {
            report::note("--trust-keys-from-https has no effect: images are checked by digest");
        }
    }
}
