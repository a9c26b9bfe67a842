//! podrun-cri beside containerd's CRI, with the same CNI configuration.

use std::time::Duration;

use podrun_cri_api::v1;
use podrun_integration::cri::{Cri, container, sandbox};
use podrun_integration::{Host, IMAGE, call, oci};

use crate::figure::Figure;
use crate::race::{Race, timed};
use crate::{containerd, large_image};

const BRIDGE: &str = r#"{"cniVersion": "1.0.0", "name": "bench", "plugins": [{"type": "bridge",
    "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.88.0.0/16"}}]}"#;

/// A pod of one container.
pub(crate) struct Pod {
    image: &'static str,
    network: v1::NamespaceMode,
    /// The host's id of its root, if it has a user namespace.
    root: Option<u32>,
}

impl Pod {
    pub(crate) const ON_HOST: Self =
        Self { image: IMAGE, network: v1::NamespaceMode::Node, root: None };
    const ON_BRIDGE: Self = Self { network: v1::NamespaceMode::Pod, ..Self::ON_HOST };

    fn namespaces(&self) -> v1::NamespaceOption {
        let users = self.root.map(|host_id| {
            let ids = vec![v1::IdMapping { container_id: 0, host_id, length: 65536 }];
            v1::UserNamespace { mode: v1::NamespaceMode::Pod.into(), uids: ids.clone(), gids: ids }
        });
        v1::NamespaceOption {
            network: self.network.into(),
            pid: v1::NamespaceMode::Container.into(),
            userns_options: users,
            ..Default::default()
        }
    }
}

/// podrun-cri and containerd, each with the default image.
pub(crate) fn servers(host: &Host) -> [Cri; 2] {
    host.file("/etc/cni/net.d/bench.conflist", BRIDGE);
    let theirs = containerd::start(host);
    let pause = oci::Image::probe().cmd(&["ready"]).name(containerd::PAUSE);
    for image in [oci::Image::probe().name(IMAGE), pause] {
        image.write(host.path("small.tar"));
        containerd::ctr("images import /scratch/small.tar").ok();
    }
    [Cri::start(host, ""), Cri::connect(theirs, containerd::SOCKET)]
}

/// Runs a sandbox with its container, and returns the sandbox's id.
pub(crate) fn start(cri: &Cri, name: &str, pod: &Pod) -> String {
    let mut config = sandbox(name);
    let security = config.linux.get_or_insert_default().security_context.get_or_insert_default();
    security.namespace_options = Some(pod.namespaces());
    let mut app = container(name, "ready");
    app.image.get_or_insert_default().image = pod.image.to_owned();
    let security = app.linux.get_or_insert_default().security_context.get_or_insert_default();
    security.namespace_options = Some(pod.namespaces());

    let made = call!(cri.runtime.run_pod_sandbox(RunPodSandboxRequest { config: config.clone() }));
    let id = made.unwrap().pod_sandbox_id;
    let created = call!(cri.runtime.create_container(CreateContainerRequest {
        pod_sandbox_id: &id,
        config: app,
        sandbox_config: config
    }));
    let app = created.unwrap().container_id;
    call!(cri.runtime.start_container(StartContainerRequest { container_id: app })).unwrap();
    id
}

pub(crate) fn remove(cri: &Cri, id: &str) {
    call!(cri.runtime.stop_pod_sandbox(StopPodSandboxRequest { pod_sandbox_id: id })).unwrap();
    call!(cri.runtime.remove_pod_sandbox(RemovePodSandboxRequest { pod_sandbox_id: id })).unwrap();
}

/// Times a pod from `RunPodSandbox` to `RemovePodSandbox` on both servers.
fn race([ours, theirs]: &[Cri; 2], work: &str, pod: &Pod, target: f64) -> Figure {
    let life = |cri: &Cri| timed(|| remove(cri, &start(cri, "p", pod)));
    Race::new(work, 25, || life(ours)).peer(containerd::NAME, target, || life(theirs)).run()
}

pub(crate) fn life(host: &Host) -> Vec<Figure> {
    let servers = servers(host);
    vec![
        race(&servers, "CRI pod to removal, host network", &Pod::ON_HOST, 0.08),
        race(&servers, "CRI pod to removal, bridge", &Pod::ON_BRIDGE, 0.2),
    ]
}

/// A user namespace cannot have the host's network, so this pod is on the bridge.
pub(crate) fn life_in_user_namespace(host: &Host) -> Vec<Figure> {
    let servers = servers(host);
    let archive = large_image::write(host, &large_image::with_files(oci::Image::probe(), 1));
    host.podrun(format!("image import {archive}")).ok();
    containerd::ctr(format!("images import {archive}")).ok();
    let pod = Pod { image: large_image::NAME, root: Some(300_000), ..Pod::ON_BRIDGE };
    vec![race(&servers, "CRI pod to removal, user namespace and 270 MiB image", &pod, 0.2)]
}

pub(crate) fn full_node(host: &Host) -> Vec<Figure> {
    let [ours, theirs] = servers(host);
    for number in 0..110 {
        for cri in [&ours, &theirs] {
            start(cri, &format!("p{number}"), &Pod::ON_HOST);
        }
    }
    let list = |cri: &Cri| {
        timed(|| {
            assert_eq!(
                call!(cri.runtime.list_containers(ListContainersRequest {}))
                    .unwrap()
                    .containers
                    .len(),
                110
            );
        })
    };
    let listing = Race::new("CRI, listing 110 containers", 50, || list(&ours)).peer(
        containerd::NAME,
        1.0,
        || list(&theirs),
    );
    let listing = listing.gap(Duration::from_millis(20)).run();
    let memory = |name: &str| {
        let script = format!(
            "for p in $(pgrep '^{name}'); do cat /proc/$p/smaps_rollup; done | awk '/^Pss:/ {{ sum += $2 }} END {{ print sum / 1024 }}'"
        );
        vec![host.sh(script).trim().parse().unwrap()]
    };
    vec![
        Figure::new("CRI, PSS with 110 pods", "MiB", memory("podrun")).against(
            "containerd 2 and its shims",
            Some(0.25),
            memory("containerd"),
        ),
        listing,
    ]
}
