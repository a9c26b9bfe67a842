//! What one test pays for a real CRI: from no server to a running container, and back to nothing.
//!
//! Each server starts with no data, keeps it in memory, and imports the image from an archive.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use podrun_integration::cri::{Cri, SOCKET};
use podrun_integration::{Cmd, Host, IMAGE, Running, Signal, call, oci};
use rustix::process::{Pid, WaitId, WaitIdOptions};

use crate::figure::Figure;
use crate::race::{Race, time};
use crate::{containerd, cri};

const ARCHIVE: &str = "/scratch/image.tar";
const CONTAINERD_DATA: &str = "/scratch/memory/containerd";

pub(crate) fn there_and_back(host: &Host) -> Vec<Figure> {
    // containerd takes this as its pause image too, so that it also imports only one.
    oci::Image::probe().cmd(&["ready"]).name(IMAGE).write(ARCHIVE);
    host.tmpfs("memory", "");
    let race = Race::new("CRI, from no server to a container and back", 15, with_podrun);
    vec![race.peer(containerd::NAME, 0.1, || with_containerd(host)).run()]
}

fn with_podrun() -> Duration {
    let command = format!("podrun-cri --ephemeral --listen unix://{SOCKET} --preload {ARCHIVE}");
    let began = Instant::now();
    let mut cri = connect(Cmd::line(command).spawn(), SOCKET);
    cri::start(&cri, "p", &cri::Pod::ON_HOST);
    stop(&mut cri.server);
    let time = began.elapsed();
    cri.server.wait().ok();
    time
}

fn with_containerd(host: &Host) -> Duration {
    let places = format!("root = '{CONTAINERD_DATA}/root'\nstate = '{CONTAINERD_DATA}/state'");
    let server = containerd::server(host, &places, IMAGE);

    let began = Instant::now();
    let mut cri = connect(server.spawn(), containerd::SOCKET);
    time(containerd::ctr(format!("images import --local {ARCHIVE}")));
    poll_until("the image", || {
        let listing = call!(cri.images.list_images(ListImagesRequest {}));
        listing.is_ok_and(|listing| listing.images.iter().any(|it| it.repo_tags == [IMAGE]))
    });
    let pod = cri::start(&cri, "p", &cri::Pod::ON_HOST);
    cri::remove(&cri, &pod);
    stop(&mut cri.server);
    std::fs::remove_dir_all(CONTAINERD_DATA).unwrap();
    began.elapsed()
}

fn connect(server: Running, socket: &str) -> Cri {
    poll_until("the socket", || UnixStream::connect(socket).is_ok());
    Cri::connect(server, socket)
}

/// The test library's waits back off, which would add to the times.
fn poll_until(what: &str, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(30), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// Returns as soon as it has ended, and leaves its status to be read.
fn stop(server: &mut Running) {
    server.signal(Signal::TERM);
    let process = WaitId::Pid(Pid::from_raw(server.pid()).unwrap());
    rustix::process::waitid(process, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
}
