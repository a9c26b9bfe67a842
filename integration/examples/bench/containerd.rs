//! containerd 2 on runc, set up for a throwaway host.

use podrun_integration::{Cmd, Host, Running, wait_until};

use crate::peers::{path, tool};

pub(crate) const NAME: &str = "containerd 2";
pub(crate) const SOCKET: &str = "/run/containerd/containerd.sock";
pub(crate) const PAUSE: &str = "registry.test/pause:1";

/// Starts one that keeps its data where it would on a node, and waits for its socket.
pub(crate) fn start(host: &Host) -> Running {
    let places = "root = '/var/lib/containerd'\nstate = '/run/containerd'";
    let server = server(host, places, PAUSE).spawn();
    wait_until("containerd", || host.exists(SOCKET));
    server
}

/// The command of a server. `places` are the lines of its configuration that name its directories.
pub(crate) fn server(host: &Host, places: &str, pause_image: &str) -> Cmd {
    let runc = path("runc");
    // Lowering an OOM score needs CAP_SYS_RESOURCE.
    let configuration = format!(
        "version = 3
        {places}
        [plugins.'io.containerd.cri.v1.images']
        pinned_images.sandbox = '{pause_image}'
        [plugins.'io.containerd.cri.v1.runtime']
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni.bin_dirs = ['/usr/lib/cni']
        containerd.runtimes.runc.runtime_type = 'io.containerd.runc.v2'
        containerd.runtimes.runc.options.BinaryName = {runc:?}"
    );
    let file = host.file("containerd.toml", configuration);
    tool("containerd").words(format!("--log-level error --address {SOCKET} --config {file}"))
}

/// `ctr`, in the namespace that the CRI uses.
pub(crate) fn ctr(arguments: impl AsRef<str>) -> Cmd {
    tool("ctr").words("--namespace k8s.io").words(arguments)
}

/// A command that removes every image, and waits until their files are deleted.
pub(crate) fn remove_all_images() -> Cmd {
    let script = r#"for image in $("$@" list --quiet); do "$@" rm --sync "$image"; done"#;
    Cmd::line("sh -ec").arg(script).arg("sh").arg(path("ctr")).words("--namespace k8s.io images")
}
