//! From a manifest to running containers.

use std::time::Duration;

use podrun_integration::{Host, IMAGE};

use crate::figure::Figure;
use crate::peers::Podman;
use crate::race::{Race, time};

fn manifest(host: &Host, containers: usize) -> String {
    let container = |n| {
        format!(
            "{{name: c{n}, image: '{IMAGE}', args: [ready], volumeMounts: [{{name: d, mountPath: /d}}]}}"
        )
    };
    let containers = (0..containers).map(container).collect::<Vec<_>>().join(", ");
    let volumes = format!("[{{name: d, hostPath: {{path: {}}}}}]", host.dir("data"));
    let text = format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {{hostNetwork: true, volumes: {volumes}, containers: [{containers}]}}\n"
    );
    host.file(format!("pod-{}.yaml", text.len()), text)
}

pub(crate) fn up(host: &Host) -> Vec<Figure> {
    let (small, large, podman) = (manifest(host, 2), manifest(host, 20), Podman::new(host));
    podman.import(host.default_archive(), host.image());
    let play = |file: &str| -> Duration {
        let taken = time(host.podrun(format!("play --detach {file}")));
        host.podrun("rm --force p").ok();
        taken
    };
    let peer = || {
        let taken = time(podman.command(format!("kube play --quiet {small}")));
        podman.command("pod rm --force --time=0 p").ok();
        taken
    };
    vec![
        Race::new("Two-container manifest up", 9, || play(&small))
            .peer("`podman kube play`", 0.1, peer)
            .run(),
        Race::new("Twenty-container manifest up", 9, || play(&large))
            .peer("two containers", 10.0, || play(&small))
            .run(),
    ]
}
