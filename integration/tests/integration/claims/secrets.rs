//! Where variables and Secrets are stored, and who can reach them.

use podrun_cri_api::v1;
use podrun_integration::cri::{Cri, container};
use podrun_integration::{Cmd, Host, Test, paths, tests, wait_until};

use crate::support::{enter, flat, manifest, start};

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_running_pod_s_variables_are_in_no_file,
        a_prepared_pod_and_a_bundle_hold_their_variables,
        only_root_can_reach_a_last_good_version_or_a_named_volume,
    ]
}

const PASSWORD: &str = "hunter2";

/// The files that hold the password: as text, or as the list of numbers that JSON makes of bytes.
fn files_with_password(host: &Host, directories: &str) -> String {
    let bytes: Vec<String> = PASSWORD.bytes().map(|byte| byte.to_string()).collect();
    host.sh(format!("grep -rls -e {PASSWORD} -e {} {directories} || true", bytes.join(",")))
}

/// A pod whose variable `KEY` comes from a Secret.
fn pod_with_secret(host: &Host) -> String {
    let variable = "{name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}";
    let spec = format!("containers: [{{name: c, PROBE, args: [ready], env: [{variable}]}}]");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}";
    format!("{}---\n{secret}\nstringData: {{k: {PASSWORD}}}\n", manifest(host, &spec))
}

fn a_running_pod_s_variables_are_in_no_file(host: &Host) {
    let (pod, id) = start(host, &format!("--set-env=KEY={PASSWORD}"), "ready");
    let mut played = host.podrun("play -").input(pod_with_secret(host)).spawn();
    played.expect("ready");
    let cri = Cri::start(host, "");
    let envs = vec![v1::KeyValue { key: "KEY".into(), value: PASSWORD.into() }];
    cri.run(&cri.sandbox("q").unwrap(), v1::ContainerConfig { envs, ..container("c", "ready") });

    for name in [id.as_str(), "default/p", "n/q"] {
        assert_eq!(enter(host, name, "env KEY").trim(), PASSWORD);
    }
    assert_eq!(files_with_password(host, "/var/lib/podrun /run /tmp"), "");
    cri.finish();
    played.stop().ok();
    pod.stop().ok();
}

fn a_prepared_pod_and_a_bundle_hold_their_variables(host: &Host) {
    let pod = format!("--set-env=KEY={PASSWORD} {}", host.image());
    host.podrun(format!("prepare {pod}")).ok();
    assert_ne!(files_with_password(host, "/var/lib/podrun/pods"), "");
    host.podrun(format!("bundle /scratch/bundle {pod}")).ok();
    assert_eq!(files_with_password(host, "bundle"), "bundle/config.json\n");
}

fn only_root_can_reach_a_last_good_version_or_a_named_volume(host: &Host) {
    const VERSIONS: &str = "/var/lib/podrun/versions";
    host.podrun("play --detach --replace").arg(host.file("p.yaml", pod_with_secret(host))).ok();
    wait_until("the last good version", || !files_with_password(host, VERSIONS).is_empty());
    host.probe("--volume db,kind=named,mode=0777 --mount volume=db,target=/v", "write /v/kept x")
        .ok();

    let version = files_with_password(host, VERSIONS);
    let in_volume = host.sh("find /var/lib/podrun -name kept");
    let probe = host.path("probe");
    std::fs::copy(paths::probe(), &probe).unwrap();
    let steps = format!("try cat {} try cat {in_volume}", version.lines().next().unwrap());
    assert_eq!(flat(Cmd::new(&probe).words(&steps).ok()), "ok ok");
    assert_eq!(flat(Cmd::new(&probe).words(&steps).unprivileged().ok()), "EACCES EACCES");
    host.podrun("down /scratch/p.yaml").ok();
}
