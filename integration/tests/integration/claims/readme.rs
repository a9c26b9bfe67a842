//! What the README says that podrun does differently, and what it lacks.

use podrun_integration::cri::Cri;
use podrun_integration::{Cmd, Host, Test, call, mounts, paths, tests};
use serde_json::json;
use tonic::Code;

use crate::support::{bind, play, start, status};

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_pod_is_its_caller_s_child_and_needs_no_other_process,
        a_running_pod_has_no_root_or_volume_among_the_host_s_mounts,
        a_dry_run_shows_privileges_without_root_or_the_image,
        a_workload_gets_one_pod_unless_it_asks_for_none,
        a_manifest_gets_no_token_and_no_storage_driver,
        a_checkpoint_is_refused,
        the_readme_names_the_rust_that_the_crates_need.rootless(),
    ]
}

fn a_pod_is_its_caller_s_child_and_needs_no_other_process(host: &Host) {
    let (pod, id) = start(host, "", "ready");
    let app = status(host, &id)["apps"][0]["pid"].clone();
    let about_app = host.read(format!("/proc/{app}/status"));
    assert!(about_app.contains(&format!("\nPPid:\t{}\n", pod.pid())), "{about_app}");

    let mut processes = host.leftovers();
    processes.retain(|it| it.starts_with("process "));
    assert_eq!(processes.len(), 2, "more than the supervisor and its app: {processes:?}");
    pod.stop().ok();
    host.assert_clean();
}

fn a_running_pod_has_no_root_or_volume_among_the_host_s_mounts(host: &Host) {
    let targets = || mounts::table().into_iter().map(|mount| mount.target).collect::<Vec<_>>();
    let mut volumes =
        vec![bind(&host.dir("data"), "/data", ""), bind(&host.file("f", ""), "/f", "")];
    for kind in ["empty", "memory", "named"] {
        volumes.push(format!("--volume {kind},kind={kind} --mount volume={kind},target=/{kind}"));
    }
    let before = targets();
    for level in ["", "--privileged", "--fly"] {
        let (pod, _) = start(host, &format!("{level} {}", volumes.join(" ")), "ready");
        assert_eq!(targets(), before, "{level}");
        pod.stop().ok();
    }
}

fn a_dry_run_shows_privileges_without_root_or_the_image(host: &Host) {
    // Another user may be unable to enter the checkout.
    let podrun = host.path("podrun");
    std::fs::copy(paths::programs().join("podrun"), &podrun).unwrap();
    for (flag, privileges) in [
        ("--privileged", "privileged"),
        ("--caps-retain=CAP_KILL", "default isolation, -ALL, +CAP_KILL"),
    ] {
        let dry_run = Cmd::new(&podrun).words(format!("--dry-run run absent.test/a:1 {flag}"));
        let shown = dry_run.unprivileged().ok();
        assert!(shown.contains(&format!("privileges  {privileges}\n")), "{shown}");
    }
    assert!(!host.exists("/var/lib/podrun"));
}

fn a_workload_gets_one_pod_unless_it_asks_for_none(host: &Host) {
    let play_with = |replicas: u32| {
        let container = json!({"name": "c", "image": host.image(), "args": ["ready"]});
        let template = json!({"spec": {"hostNetwork": true, "containers": [container]}});
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "w"},
            "spec": {"replicas": replicas, "template": template},
        });
        host.podrun("play --detach -").input(deployment.to_string())
    };
    play_with(0).fails(254, &["asks for no pod"]);
    play_with(3).fails(0, &["no effect", "replicas"]);
    assert_eq!(host.pods().len(), 1);
    host.podrun("rm --force w").ok();
}

fn a_manifest_gets_no_token_and_no_storage_driver(host: &Host) {
    let with_volume = |source: &str| {
        let pod = format!("serviceAccountName: a, volumes: [{{name: v, {source}}}]");
        let steps = "try open /v/token try ls /var/run/secrets";
        play(host, steps, "volumeMounts: [{name: v, mountPath: /v}]", &pod)
    };
    let token = with_volume("projected: {sources: [{serviceAccountToken: {path: token}}]}");
    assert_eq!(token.fails(0, &["only an API server"]).stdout, "ENOENT\nENOENT\n");
    with_volume("csi: {driver: d}").fails(254, &["no storage drivers"]);
}

fn a_checkpoint_is_refused(host: &Host) {
    let cri = Cri::start(host, "");
    let answer = call!(cri.runtime.checkpoint_container(CheckpointContainerRequest {}));
    let refusal = answer.unwrap_err();
    assert_eq!(refusal.code(), Code::Unimplemented);
    assert!(refusal.message().contains("cannot checkpoint"), "{refusal}");
    cri.finish();
}

fn the_readme_names_the_rust_that_the_crates_need(host: &Host) {
    let needed = format!("Rust {}", env!("CARGO_PKG_RUST_VERSION"));
    assert!(host.read(paths::repository("README.md")).contains(&needed), "it is {needed}");
}
