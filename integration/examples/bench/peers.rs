//! The programs that podrun is compared with, and podman's set-up on a throwaway host.

use std::path::Path;

use podrun_integration::{Cmd, Host, paths};

/// One of the programs that `make bench` installs. Its path is whole, so no time goes on a search.
pub(crate) fn tool(name: &str) -> Cmd {
    Cmd::new(path(name))
}

pub(crate) fn path(name: &str) -> String {
    let found = paths::tool(name).unwrap_or_else(|| panic!("{name} is missing: run `make bench`"));
    found.display().to_string()
}

/// podman, on crun.
pub(crate) struct Podman {
    configuration: String,
}

impl Podman {
    pub(crate) fn new(host: &Host) -> Self {
        let (crun, conmon, init) = (path("crun"), path("conmon"), path("catatonit"));
        let helpers = Path::new(&init).parent().unwrap().display();
        host.file(
            "/etc/containers/policy.json",
            r#"{"default":[{"type":"insecureAcceptAnything"}]}"#,
        );
        // Its own limits need CAP_SYS_RESOURCE, and its own cgroup manager a systemd.
        let configuration = format!(
            "[containers]\ndefault_ulimits = []\ninit_path = {init:?}\nlog_driver = 'k8s-file'\n\
             [engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nruntime = 'crun'\n\
             conmon_path = [{conmon:?}]\nhelper_binaries_dir = ['{helpers}', '{helpers}/../conda/lib/podman']\n\
             [engine.runtimes]\ncrun = [{crun:?}]\n"
        );
        Self { configuration: host.file("containers.conf", configuration) }
    }

    /// `podman` with these arguments.
    pub(crate) fn command(&self, arguments: impl AsRef<str>) -> Cmd {
        let podman = tool("podman").env("CONTAINERS_CONF", &self.configuration);
        podman.env("PODMAN_IGNORE_CGROUPSV1_WARNING", "1").words(arguments)
    }

    /// Stores the image of an OCI archive under `name`.
    pub(crate) fn import(&self, archive: &Path, name: &str) {
        let id = self.command(format!("pull --quiet oci-archive:{}", archive.display())).ok();
        self.command(format!("tag {} {name}", id.trim())).ok();
    }
}
