//! Importing about 270 MiB in 7 gzip layers, verified and flushed.

use std::time::Duration;

use podrun_integration::oci::{Image, Layer};
use podrun_integration::{Cmd, Host};

use crate::figure::Figure;
use crate::peers::{Containerd, Podman};
use crate::race::{Race, time};

/// Writes an image of `scale` times 20,000 files, which compress to about a third as programs do.
fn write_image(host: &Host, scale: usize) -> (String, Vec<String>) {
    let text = std::fs::read(podrun_integration::paths::programs().join("podrun")).unwrap();
    let (mut image, mut blobs, mut at) = (Image::new(), Vec::new(), 0);
    for (number, files) in [7000, 5000, 3500, 2000, 1500, 700, 300].into_iter().enumerate() {
        let mut layer = Layer::new();
        for file in 0..files * scale {
            let size = if file % 100 == 0 { 900_000 } else { 200 + file * 37 % 10_400 };
            at = (at + size) % (text.len() - 900_000);
            layer =
                if file % 20 == 0 { layer.dir(&format!("{number}-{}", file / 20)) } else { layer };
            layer = layer.file(&format!("{number}-{}/{file}", file / 20), &text[at..at + size]);
        }
        image = image.layer(layer.gzip());
        blobs.extend(
            (scale == 1)
                .then(|| host.file(format!("blobs/{number}"), &image.layers()[number].data)),
        );
    }
    let path = host.path("image.tar");
    image.name("registry.test/large:1").write(&path);
    (path, blobs)
}

/// Peers do not flush what they unpack. Each attempt starts with nothing left to write or delete.
fn settled(clean: Cmd, work: Cmd) -> Duration {
    clean.ok();
    rustix::fs::sync();
    time(work)
}

pub(crate) fn speed(host: &Host) -> Vec<Figure> {
    let (archive, blobs) = write_image(host, 1);
    let (podman, containerd) = (Podman::new(host), Containerd::start(host));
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
    .peer("ctr", 0.3, || {
        settled(
            containerd.ctr("images rm --sync registry.test/large:1"),
            containerd.ctr(&format!("images import {archive}")),
        )
    })
    .floor("`pigz -dc`, then `tar x`", || {
        settled(Cmd::line("rm -rf /scratch/x"), Cmd::line("sh -ec").arg(&floor))
    });
    vec![race.run()]
}

pub(crate) fn memory(host: &Host) -> Vec<Figure> {
    let measure = |(work, scale)| {
        let archive = write_image(host, scale).0;
        let report = Cmd::line(format!("/usr/bin/time -f %M podrun image import {archive}")).run();
        let peak: f64 = report.stderr.trim().parse().unwrap();
        host.podrun("image gc --grace-period=0s").ok();
        Figure::new(work, "MiB", vec![peak / 1024.0]).at_most(64.0)
    };
    [("Import's peak memory, 270 MiB", 1), ("Import's peak memory, 2.7 GiB", 10)]
        .map(measure)
        .into()
}
