//! Where a pod's cgroup goes under systemd. Each test runs in the guest's own cgroups.

use podrun_integration::{Cmd, Host, Test, tests};

pub(super) fn tests() -> Vec<Test> {
    tests![
        limits_bite_wherever_the_tests_were_started.systemd(),
        a_delegated_unit_holds_its_pod.systemd(),
        without_delegation_only_a_pod_with_limits_gets_a_scope.systemd(),
        a_detached_pod_outlives_the_unit_that_started_it.systemd(),
    ]
}

/// Runs a pod that shows its cgroup and then outgrows both of its limits, with `launcher` before it.
fn outgrow(host: &Host, launcher: &str) -> String {
    let pod =
        format!("podrun run --rm --privileged --net=none --pids=5 {} --memory=32Mi", host.image());
    let output =
        Cmd::line(format!("{launcher} {pod} -- cat /proc/self/cgroup threads 20 allocate 64"))
            .run();
    assert!(
        output.stdout.ends_with("\n4\n") && output.stderr.contains("out of memory"),
        "{output:?}"
    );
    output.stdout
}

fn limits_bite_wherever_the_tests_were_started(host: &Host) {
    assert!(outgrow(host, "").contains("/podrun-"));
}

fn a_delegated_unit_holds_its_pod(host: &Host) {
    let group = outgrow(
        host,
        "systemd-run -q --wait --pipe --collect -u held -p Delegate=yes -p OOMPolicy=continue",
    );
    assert!(group.starts_with("0::/system.slice/held.service/podrun-"), "{group}");
}

fn without_delegation_only_a_pod_with_limits_gets_a_scope(host: &Host) {
    let launcher = "systemd-run -q --wait --pipe --collect -u plain";
    assert!(outgrow(host, launcher).starts_with("0::/system.slice/podrun-pod-"));
    let free = Cmd::line(format!(
        "{launcher} podrun run --rm --fly {} -- cat /proc/self/cgroup",
        host.image()
    ));
    assert!(free.ok().starts_with("0::/system.slice/plain.service/podrun-"));
}

fn a_detached_pod_outlives_the_unit_that_started_it(host: &Host) {
    let run = format!("podrun run --detach --net=none {} --memory=32Mi -- ready", host.image());
    let id = Cmd::line(format!("systemd-run -q --wait --pipe --collect {run}")).ok();
    assert_eq!(
        host.podrun(format!("enter {id} /probe cat /sys/fs/cgroup/memory.max")).ok(),
        "33554432\n"
    );
    host.podrun(format!("rm --force {id}")).ok();
}
