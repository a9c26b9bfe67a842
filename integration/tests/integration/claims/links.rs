//! The edges of the rule for new links, and the two gaps that the page admits.

use podrun_cri_api::v1;
use podrun_integration::cri::{Cri, container, sandbox};
use podrun_integration::{Host, Test, call, tests, wait_until};

use crate::security::requests::{container_with, mount, output};
use crate::support::{bind, enter, start};

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_new_link_onto_another_mount_is_not_followed,
        a_link_of_root_s_gets_no_exception_from_the_modes,
        a_pod_s_own_move_of_an_old_link_is_distrusted_even_if_it_is_privileged,
        another_pod_can_link_to_what_only_it_has_covered,
        another_pod_can_move_an_old_link_before_a_source_s_first_use,
    ]
}

/// Requires that a pod which has `shared/f` keeps its file when that becomes a link to `target`.
fn assert_not_followed(host: &Host, target: &str, reason: &str) {
    let (pod, id) = start(host, &bind(&host.file("shared/f", "old"), "/f", ""), "ready");
    host.symlink("shared/f", target);
    pod.expect_stderr(reason);
    assert_eq!(enter(host, &id, "cat /f"), "old");
    pod.stop().ok();
}

fn a_new_link_onto_another_mount_is_not_followed(host: &Host) {
    host.tmpfs("shared/mounted", "size=1m");
    host.file("shared/mounted/f", "new");
    assert_not_followed(host, "mounted/f", "is a new link");
}

fn a_link_of_root_s_gets_no_exception_from_the_modes(host: &Host) {
    host.file("shared/closed/f", "new");
    host.sh("chown 1000:1000 shared/closed; chmod 700 shared/closed");
    assert_not_followed(host, "closed/f", "closed to its owner");
}

/// Makes `shared/spare/f` a link out of its directory, before any pod has started.
fn leave_an_old_link(host: &Host) {
    host.symlink("shared/spare/f", host.file("elsewhere/f", "elsewhere"));
    // Starting a pod lets the clock that stamps files move on.
    host.probe("", "sleep 20").ok();
}

/// A container that prints `shared/d/f`.
fn reader(privileged: bool) -> v1::ContainerConfig {
    let context = v1::LinuxContainerSecurityContext { privileged, ..Default::default() };
    let mounts = vec![mount("/scratch/shared/d/f", "/f")];
    v1::ContainerConfig { mounts, ..container_with("reader", "cat /f", context) }
}

fn a_pod_s_own_move_of_an_old_link_is_distrusted_even_if_it_is_privileged(host: &Host) {
    leave_an_old_link(host);
    let cri = Cri::start(host, "");
    let mut config = sandbox("p");
    config.linux.get_or_insert_default().security_context.get_or_insert_default().privileged = true;
    let answer = call!(cri.runtime.run_pod_sandbox(RunPodSandboxRequest { config: config }));
    let pod = answer.unwrap().pod_sandbox_id;
    let mut mover = container("mover", "rename /v/spare /v/d");
    mover.mounts = vec![mount("/scratch/shared", "/v")];
    output(host, &cri, &pod, mover).unwrap();
    for privileged in [false, true] {
        let refusal = output(host, &cri, &pod, reader(privileged)).unwrap_err();
        assert!(refusal.message().contains("is a new link"), "{refusal}");
    }
    cri.finish();
}

fn another_pod_can_link_to_what_only_it_has_covered(host: &Host) {
    host.file("shared/hidden/f", "hidden");
    let (pod, id) = start(host, &bind(&host.file("shared/f", "old"), "/f", ""), "ready");
    let covered = [bind("/scratch/shared", "/v", ""), bind(&host.dir("cover"), "/v/hidden", "")];
    host.probe(covered.join(" "), "symlink /v/new hidden/f rename /v/new /v/f").ok();
    wait_until("the hidden file", || enter(host, &id, "cat /f") == "hidden");
    pod.stop().ok();
}

fn another_pod_can_move_an_old_link_before_a_source_s_first_use(host: &Host) {
    leave_an_old_link(host);
    for (policy, is_followed) in
        [("", true), ("--host-path-prefixes-allowed=/scratch/shared,/scratch/logs", false)]
    {
        let cri = Cri::start(host, policy);
        let pod = cri.sandbox("p").unwrap();
        host.probe(bind("/scratch/shared", "/v", ""), "rename /v/spare /v/d").ok();
        let answer = output(host, &cri, &pod, reader(false));
        if is_followed {
            assert_eq!(answer.unwrap(), "elsewhere");
        } else {
            assert!(answer.unwrap_err().message().contains("host policy"));
        }
        cri.finish();
        host.sh("mv shared/d shared/spare");
    }
}
