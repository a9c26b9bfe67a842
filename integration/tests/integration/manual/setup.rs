//! What each page takes for granted: an installed podrun, and stand-ins for its images and files.

use podrun_integration::oci::{Image, Layer};
use podrun_integration::signing::Key;
use podrun_integration::{Cmd, Host, Running, paths, skip};

use super::registry;

/// Puts the programs where a package would, and the examples in the reader's directory.
pub(super) fn install(host: &Host) {
    for program in ["podrun", "podrun-cri", "kubelet-wrapper"] {
        let installed = host.file(format!("/usr/bin/{program}"), "");
        host.bind(paths::programs().join(program), installed);
    }
    host.symlink("/usr/bin/rkt", "podrun");
    host.symlink("/usr/lib/coreos/kubelet-wrapper", "/usr/bin/podrun");
    host.symlink("examples", paths::repository("examples"));
    // The real machine's settings would show in the output. Nothing answers at this address.
    host.sh("cd /etc; rm -rf --one-file-system podrun rkt cni containerd containers docker");
    host.file("/etc/resolv.conf", "nameserver 192.0.2.53\n");
}

/// Debian's busybox. Like Docker Hub's image, it has no entrypoint and the command `sh`.
fn busybox_image() -> Image {
    let mut layer = Layer::new().dir("bin").dir("etc").program("bin/busybox", "/bin/busybox");
    // Not through `ok`, which would put hundreds of names in a failed test's output.
    let applets = Cmd::line("/bin/busybox --list").into_command().output().unwrap().stdout;
    for applet in String::from_utf8_lossy(&applets).lines().filter(|name| *name != "busybox") {
        layer = layer.symlink(&format!("bin/{applet}"), "busybox");
    }
    Image::new().layer(layer).cmd(&["sh"])
}

/// An image that differs from every other, as each in a real registry would.
fn image_of(name: &str) -> Image {
    busybox_image().layer(Layer::new().file("name", name))
}

pub(super) fn busybox(host: &Host) -> Vec<Running> {
    host.import(&busybox_image(), "docker.io/library/busybox:1.37");
    Vec::new()
}

pub(super) fn web_page(host: &Host) -> Vec<Running> {
    host.file("/srv/www/index.html", "Hello from podrun\n");
    busybox(host)
}

pub(super) fn networks(host: &Host) -> Vec<Running> {
    host.require("curl");
    host.require("iptables");
    if !host.exists("/usr/lib/cni/bridge") && !host.exists("/opt/cni/bin/bridge") {
        skip("the CNI plugins are not installed");
    }
    busybox(host)
}

/// The page packs this kubelet into an image, and never starts it.
pub(super) fn kubelet(host: &Host) -> Vec<Running> {
    host.require("iptables");
    host.script("kubelet", "exit 1");
    busybox(host)
}

/// What `podrun-cri.service` runs.
pub(super) fn cri_server(host: &Host) -> Vec<Running> {
    host.require("curl");
    vec![Cmd::new("/usr/bin/podrun-cri").spawn()]
}

pub(super) fn docker_hub(host: &Host) -> Vec<Running> {
    host.require("curl");
    host.require("iptables");
    registry::store(host, "library/busybox", "1.37", &busybox_image());
    vec![registry::public(host)]
}

pub(super) fn private_registries(host: &Host) -> Vec<Running> {
    host.require("skopeo");
    registry::store(host, "library/busybox", "1.37", &busybox_image());
    for (repository, tag) in
        [("team/tool", "1"), ("team/unsigned", "1"), ("kubelet", "v1.34.3"), ("etcd", "3.5.21")]
    {
        registry::store(host, repository, tag, &image_of(repository));
    }

    let key = Key::generate();
    let app = image_of("team/app");
    let signature = key.simple_signing("registry.example.com/team/app", &app.manifest().digest);
    registry::store(host, "team/app", "1", &app);
    registry::store_signature(host, "team/app", &app, &signature);
    host.file("cosign.pub", key.public_pem());

    let public = registry::public(host);
    let private = registry::private(host);
    vec![public, private]
}
