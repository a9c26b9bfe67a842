//! The checks that every other test relies on.

use podrun_integration::{Cmd, Host, Test, mounts, paths, tests};

pub(super) fn tests() -> Vec<Test> {
    tests![a_host_starts_empty, leftovers_are_noticed]
}

fn a_host_starts_empty(host: &Host) {
    for path in ["/run", "/var/lib", "/scratch"] {
        assert_eq!(host.names(path), [""; 0], "{path}");
    }
    assert_eq!(host.names("/sys/class/net"), ["lo"]);
    assert!(mounts::at("/").unwrap().propagation[0].starts_with("shared:"));
    let probe = Cmd::new(paths::probe()).words("listen 80 hello connect 127.0.0.1:80");
    assert_eq!(probe.ok(), "listening\nhello\n");
}

fn leftovers_are_noticed(host: &Host) {
    let hierarchy = if host.has_cgroup_v2() { "" } else { "pids/" };
    let cgroup = host.dir(format!("/sys/fs/cgroup/{hierarchy}stray"));
    let mut probe = Cmd::new(paths::probe()).words("mount /scratch/stray ready").spawn();
    probe.expect("ready");

    let found = host.leftovers();
    assert_eq!(found[..2], ["mount /scratch/stray", "cgroup /stray"]);
    assert!(found[2].starts_with(&format!("process {}:", probe.pid())), "{found:?}");

    assert_eq!(probe.stop().ok(), "ready\nSIGTERM\n");
    host.unmount("stray");
    std::fs::remove_dir(cgroup).unwrap();
}
