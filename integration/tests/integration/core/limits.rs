//! Limits that bite.

use podrun_integration::{Host, Test, tests};

use crate::support::{start, status};

pub(super) fn tests() -> Vec<Test> {
    tests![
        memory_is_limited_at_every_level,
        processes_are_limited,
        cpu_is_limited,
        a_pod_s_cgroup_is_beneath_its_caller_s,
    ]
}

fn memory_is_limited_at_every_level(host: &Host) {
    for level in ["--net=none", "--fly"] {
        let run = |size: u32| {
            host.podrun(format!("run {level} {} --memory=32Mi -- allocate {size}", host.image()))
        };
        run(8).ok();
        run(64).fails(137, &["ran out of memory"]);
        assert_eq!(host.pods().pop().unwrap()["apps"][0]["reason"], "OOMKilled");
    }
}

fn processes_are_limited(host: &Host) {
    assert_eq!(host.probe("--pids=5", "threads 20").ok(), "4\n");
}

fn cpu_is_limited(host: &Host) {
    let share =
        host.podrun(format!("run --rm --net=none {} --cpu=100m -- spin 1500", host.image())).ok();
    assert!(share.trim().parse::<u32>().unwrap() <= 20, "{share}");
}

fn a_pod_s_cgroup_is_beneath_its_caller_s(host: &Host) {
    let (pod, id) = start(host, "", "ready");
    let groups = |pid: i64| host.read(format!("/proc/{pid}/cgroup"));
    let (inner, outer) =
        (groups(status(host, &id)["apps"][0]["pid"].as_i64().unwrap()), groups(pod.pid().into()));
    assert!(inner.contains(&format!("podrun-{id}/app-probe")), "{inner}");
    assert!(
        inner.lines().zip(outer.lines()).all(|(inner, outer)| inner.starts_with(outer)),
        "{inner}"
    );
    pod.stop().ok();
}
