//! Limits that bite.

use podrun_integration::{Host, Test, tests};

pub(super) fn tests() -> Vec<Test> {
    tests![memory_is_limited_at_every_level, processes_are_limited, cpu_is_limited,]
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
