//! Importing about 270 MiB in 7 gzip layers, verified and flushed.

use std::time::Duration;

use podrun_integration::oci::Image;
use podrun_integration::{Cmd, Host};

use crate::figure::Figure;
use crate::peers::Podman;
use crate::race::{Race, time};
use crate::{containerd, large_image};

/// Peers do not flush what they unpack. Each attempt starts with nothing left to write or delete.
fn settled(clean: Cmd, work: Cmd) -> Duration {
    clean.ok();
    rustix::fs::sync();
    time(work)
}

pub(crate) fn speed(host: &Host) -> Vec<Figure> {
    let image = large_image::with_files(Image::new(), 1);
    let archive = large_image::write(host, &image);
    let mut blobs = Vec::new();
    for (number, layer) in image.layers().iter().enumerate() {
        blobs.push(host.file(format!("blobs/{number}"), &layer.data));
    }
    let podman = Podman::new(host);
    let _containerd = containerd::start(host);
    let floor = format!(
        "mkdir /scratch/x; for blob in {}; do pigz -dc $blob | tar -xC /scratch/x; done",
        blobs.join(" ")
    );
    let race = Race::new("Import, 270 MiB in 7 layers", 3, || {
        settled(
            host.podrun("image gc --grace-period=0s"),
            host.podrun(format!("image import {archive}")),
        )
    })
    .peer("podman", 0.3, || {
        settled(
            podman.command("rmi --all"),
            podman.command(format!("pull --quiet oci-archive:{archive}")),
        )
    })
    .peer("ctr 2", 0.27, || {
        settled(
            containerd::remove_all_images(),
            containerd::ctr(format!("images import {archive}")),
        )
    })
    .floor("`pigz -dc`, then `tar x`", || {
        settled(Cmd::line("rm -rf /scratch/x"), Cmd::line("sh -ec").arg(&floor))
    });
    vec![race.run()]
}

pub(crate) fn memory(host: &Host) -> Vec<Figure> {
    let measure = |(work, scale)| {
        let archive = large_image::write(host, &large_image::with_files(Image::new(), scale));
        let report = Cmd::line(format!("/usr/bin/time -f %M podrun image import {archive}")).run();
        let peak: f64 = report.stderr.trim().parse().unwrap();
        Figure::new(work, "MiB", vec![peak / 1024.0]).at_most(64.0)
    };
    [("Import's peak memory, 270 MiB", 1), ("Import's peak memory, 2.7 GiB", 10)]
        .map(measure)
        .into()
}
