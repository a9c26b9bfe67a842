//! Which cgroup a container gets: its pod's, or one in that.

use podrun_integration::{Host, Running, Test, tests, wait_until};

use crate::support::{manifest, start, status};

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_pod_of_one_container_has_one_cgroup_beneath_its_caller_s,
        a_container_that_restarts_has_a_cgroup_in_its_pod_s,
        a_restart_by_hand_gets_the_limits_again,
        a_debug_container_is_not_under_the_app_s_limits,
        gc_removes_the_cgroup_of_a_debug_container,
        a_dead_pod_s_first_reader_ends_what_a_debug_container_forked,
        an_annex_is_found_without_the_pod_s_record,
    ]
}

fn cgroups_of_app(host: &Host, pod: &str) -> String {
    let pid = status(host, pod)["apps"][0]["pid"].as_i64().unwrap();
    host.read(format!("/proc/{pid}/cgroup"))
}

fn debug(host: &Host, pod: &str, steps: &str) -> Running {
    let mut tool =
        host.podrun(format!("debug --image={} {pod} -- /probe {steps}", host.image())).spawn();
    tool.expect("ready");
    tool
}

fn a_pod_of_one_container_has_one_cgroup_beneath_its_caller_s(host: &Host) {
    let (pod, id) = start(host, "", "ready");
    let inner = cgroups_of_app(host, &id);
    let outer = host.read(format!("/proc/{}/cgroup", pod.pid()));
    assert!(inner.contains(&format!("/podrun-{id}\n")), "{inner}");
    for (inner, outer) in inner.lines().zip(outer.lines()) {
        assert!(inner.starts_with(outer), "{inner} is not beneath {outer}");
    }
    pod.stop().ok();
}

fn a_container_that_restarts_has_a_cgroup_in_its_pod_s(host: &Host) {
    let spec = manifest(host, "containers: [{name: c, PROBE, args: [ready]}]");
    host.podrun("play --detach -").input(spec).ok();
    let id = host.pods()[0]["uuid"].as_str().unwrap().to_owned();
    let groups = cgroups_of_app(host, &id);
    assert!(groups.contains(&format!("/podrun-{id}/app-c\n")), "{groups}");
    host.podrun("rm --force p").ok();
}

fn a_restart_by_hand_gets_the_limits_again(host: &Host) {
    let (mut pod, id) = start(host, "--pids=5", "threads 20 ready");
    host.podrun(format!("restart {id}")).ok();
    pod.expect("ready");
    assert_eq!(pod.stop().ok(), "4\nready\nSIGTERM\n".repeat(2));
}

fn a_debug_container_is_not_under_the_app_s_limits(host: &Host) {
    let (pod, id) = start(host, "--pids=5", "ready");
    let tool = debug(host, &id, "threads 20 ready");
    assert_eq!(tool.stop().stdout, "20\nready\nSIGTERM\n");
    pod.stop().ok();
}

fn gc_removes_the_cgroup_of_a_debug_container(host: &Host) {
    let (pod, id) = start(host, "--fly", "ready");
    let tool = debug(host, &id, "ready");
    pod.kill();
    tool.wait();
    wait_until("the pod's end", || status(host, &id)["state"] == "exited");
    host.podrun("gc --grace-period=0s").ok();
    host.assert_clean();
}

fn a_dead_pod_s_first_reader_ends_what_a_debug_container_forked(host: &Host) {
    let (pod, id) = start(host, "--fly", "ready");
    let command = host.podrun(format!("debug --image={} {id} -- /bin/sh -c", host.image()));
    let mut tool = command.arg("sleep 4321 & echo ready; wait").spawn();
    tool.expect("ready");
    let is_sleeping = || host.leftovers().iter().any(|it| it.ends_with(": sleep 4321 "));
    wait_until("the forked process", is_sleeping);
    pod.kill();
    wait_until("the pod's end", || status(host, &id)["state"] == "exited");
    wait_until("the end of the forked process", || !is_sleeping());
    tool.wait();
    host.podrun(format!("rm {id}")).ok();
}

fn an_annex_is_found_without_the_pod_s_record(host: &Host) {
    let (pod, id) = start(host, "--fly", "ready");
    let tool = debug(host, &id, "ready");
    pod.kill();
    tool.wait();
    wait_until("the pod's end", || status(host, &id)["state"] == "exited");
    host.sh(format!("find /sys/fs/cgroup -depth -type d -name podrun-{id} -exec rmdir {{}} +"));
    host.file(format!("/var/lib/podrun/pods/{id}/record"), "{ damaged");
    host.podrun(format!("rm --force {id}")).ok();
    host.assert_clean();
}
