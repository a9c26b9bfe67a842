//! Pulling the large image from a real registry on loopback, as a kubelet asks for it.

use std::net::TcpStream;
use std::time::Duration;

use podrun_cri_api::v1;
use podrun_integration::cri::Cri;
use podrun_integration::oci::Image;
use podrun_integration::{Cmd, Host, Running, call, wait_until};

use crate::figure::Figure;
use crate::peers::tool;
use crate::race::{Race, timed};
use crate::{containerd, large_image};

const REGISTRY: &str = "127.0.0.1:5000";

pub(crate) fn speed(host: &Host) -> Vec<Figure> {
    let _registry = start_registry(host);
    let name = format!("{REGISTRY}/large:1");
    let archive = large_image::write(host, &large_image::with_files(Image::new(), 1));
    let push = format!("copy -q --dest-tls-verify=false oci-archive:{archive} docker://{name}");
    tool("skopeo").arg("--insecure-policy").words(push).ok();

    let ours = Cri::start(host, "--insecure-options=http");
    let theirs = Cri::connect(containerd::start(host), containerd::SOCKET);
    let with_podrun = || pull(&ours, &name, host.podrun("image gc --grace-period=0s"));
    let with_containerd = || pull(&theirs, &name, containerd::remove_all_images());
    let race = Race::new("Pull of that image from a loopback registry", 5, with_podrun);
    vec![race.peer(containerd::NAME, 0.35, with_containerd).run()]
}

fn start_registry(host: &Host) -> Running {
    let configuration = format!(
        "version: 0.1\nlog: {{level: error, accesslog: {{disabled: true}}}}\n\
         storage: {{filesystem: {{rootdirectory: /scratch/registry}}}}\n\
         http: {{addr: '{REGISTRY}', secret: s}}\n"
    );
    let file = host.file("registry.yml", configuration);
    let registry = tool("docker-registry").arg("serve").arg(file).spawn();
    wait_until("the registry", || TcpStream::connect(REGISTRY).is_ok());
    registry
}

/// Each attempt starts without the image, and with nothing left to write or delete.
fn pull(cri: &Cri, name: &str, remove_images: Cmd) -> Duration {
    let image = v1::ImageSpec { image: name.to_owned(), ..Default::default() };
    remove_images.ok();
    wait_until("the image to go", || {
        let status = call!(cri.images.image_status(ImageStatusRequest { image: image.clone() }));
        status.is_ok_and(|status| status.image.is_none())
    });
    rustix::fs::sync();
    timed(|| {
        call!(cri.images.pull_image(PullImageRequest { image: image })).unwrap();
    })
}
