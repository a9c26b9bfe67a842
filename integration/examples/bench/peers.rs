//! The programs that podrun is compared with, set up for a throwaway host.

use std::path::Path;

use podrun_integration::{Cmd, Host, Running, paths, wait_until};

/// One of the programs that `make bench` installs. Its path is whole, so no time goes on a search.
pub(crate) fn tool(name: &str) -> Cmd {
    Cmd::new(path(name))
}

fn path(name: &str) -> String {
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

/// containerd, on runc.
pub(crate) struct Containerd {
    pub(crate) server: Running,
}

impl Containerd {
    pub(crate) const SOCKET: &str = "/run/containerd/containerd.sock";
    pub(crate) const PAUSE: &str = "registry.test/pause:1";

    pub(crate) fn start(host: &Host) -> Self {
        // Lowering an OOM score needs CAP_SYS_RESOURCE.
        let configuration = format!(
            "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = '{}'\nrestrict_oom_score_adj = true\n\
             disable_apparmor = true\ncni.bin_dir = '/usr/lib/cni'\n",
            Self::PAUSE
        );
        let server = tool("containerd")
            .words("--log-level error --config")
            .arg(host.file("containerd.toml", configuration))
            .spawn();
        wait_until("containerd", || host.exists(Self::SOCKET));
        Self { server }
    }

    pub(crate) fn ctr(&self, arguments: &str) -> Cmd {
        tool("ctr").words(arguments)
    }
}
