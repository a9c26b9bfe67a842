//! The three levels of isolation, and group 10 of the known faults.

use podrun_integration::oci::{Image, Layer};
use podrun_integration::{Cmd, Host, Test, mounts, paths, tests};

use crate::support::{bind, enter, flat, start};

pub(super) fn tests() -> Vec<Test> {
    tests![
        the_default_level_confines,
        the_device_rules_allow_only_a_small_set,
        a_privileged_container_has_all_that_the_host_can_grant,
        fly_has_only_a_mount_namespace,
        a_privileged_start_leaves_the_host_s_cgroup_options_alone,
        a_directory_mounted_at_dev_is_left_as_it_is,
        an_image_cannot_move_proc,
        podrun_s_own_file_is_reached_only_read_only,
        no_descriptor_of_the_host_s_gets_in,
        another_user_can_reach_nothing_in_the_data_directory,
    ]
}

fn the_default_level_confines(host: &Host) {
    let steps = "status CapEff status Seccomp pid mount-flags /sys mount-flags /sys/fs/cgroup mount-flags /proc/sys \
                 cat /proc/keys ls /sys/firmware try unshare-user try mount /m ls /sys/class/net";
    assert_eq!(flat(host.probe("", steps).ok()), "00000000a80425fb 2 1 ro ro ro  EPERM EPERM lo");
}

fn the_device_rules_allow_only_a_small_set(host: &Host) {
    let steps =
        "try open-rw /dev/null try open /dev/urandom mknod /dev/kmsg2 1 11 try open /dev/kmsg2";
    assert_eq!(flat(host.probe("", steps).ok()), "ok ok EPERM");
    assert_eq!(
        flat(host.probe("--privileged", "mknod /dev/zero2 1 5 try open /dev/zero2").ok()),
        "ok"
    );
}

fn a_privileged_container_has_all_that_the_host_can_grant(host: &Host) {
    host.sh("mknod /dev/standin c 1 5");
    let own = Cmd::new(paths::probe()).words("status CapEff").ok();
    let steps =
        "status CapEff status Seccomp pid mount-flags /sys try open /dev/standin write /dev/new x";
    assert_eq!(flat(host.probe("--privileged", steps).ok()), format!("{} 0 1 rw ok", own.trim()));
    assert!(!host.exists("/dev/new"));
}

fn fly_has_only_a_mount_namespace(host: &Host) {
    for kind in ["mnt", "pid", "net", "ipc", "uts", "cgroup"] {
        let steps = format!("readlink /proc/self/ns/{kind}");
        let own = Cmd::new(paths::probe()).words(&steps).ok();
        assert_eq!(host.probe("--fly", &steps).ok() == own, kind != "mnt", "{kind}");
        assert_eq!(host.probe("--privileged", &steps).ok() == own, kind == "cgroup", "{kind}");
        assert_eq!(
            host.probe("", &steps).ok() == own,
            kind == "cgroup" && !host.has_cgroup_v2(),
            "{kind}"
        );
    }
    host.file("/dev/mark", "host ");
    host.file("/tmp/mark", "");
    assert_eq!(
        host.probe("--fly", "cat /dev/mark ls /tmp readlink /etc/mtab").ok(),
        "host \n/proc/self/mounts\n"
    );
}

fn a_privileged_start_leaves_the_host_s_cgroup_options_alone(host: &Host) {
    let options = || {
        mounts::table()
            .into_iter()
            .filter(|it| it.kind == "cgroup2")
            .map(|it| it.super_options)
            .collect::<Vec<_>>()
    };
    let before = options();
    let seen = host.probe("--privileged", "ls /sys/fs/cgroup").ok();
    assert!(host.names("/sys/fs/cgroup").iter().all(|name| seen.contains(name)), "{seen}");
    assert_eq!(options(), before);
}

fn a_directory_mounted_at_dev_is_left_as_it_is(host: &Host) {
    host.sh("mkdir dev; mknod dev/ptmx c 5 2");
    let before = host.sh("stat -c '%n %F %i' dev/*");
    for level in ["", "--privileged", "--fly"] {
        assert_eq!(
            host.probe(format!("{level} {}", bind("/scratch/dev", "/dev", "")), "ls /dev").ok(),
            "ptmx\n"
        );
        assert_eq!(host.sh("stat -c '%n %F %i' dev/*"), before);
    }
}

fn an_image_cannot_move_proc(host: &Host) {
    host.import(&Image::probe().layer(Layer::new().symlink("proc", "/tmp")), "moved");
    host.podrun("run --rm --net=none moved").fails(254, &["/proc", "symbolic link"]);
}

/// A supervisor gets there in place, by an exec after an import, and by an exec when it is detached.
fn podrun_s_own_file_is_reached_only_read_only(host: &Host) {
    let check = || {
        let pod = host.pods().pop().unwrap();
        let steps = format!("mount-flags /proc/{}/exe", pod["pid"]);
        let id = pod["uuid"].as_str().unwrap();
        assert_eq!(enter(host, id, &steps), "ro\n");
        host.podrun(format!("rm --force {id}")).ok();
    };
    for image in [&host.default_archive().display().to_string(), host.image()] {
        let mut pod = host.podrun(format!("run --fly {image} -- ready")).spawn();
        pod.expect("ready");
        check();
        pod.wait();
    }
    host.probe("--fly --detach", "ready").ok();
    check();
}

fn no_descriptor_of_the_host_s_gets_in(host: &Host) {
    let run = format!("podrun run --rm --net=none {} -- ls /proc/self/fd 7</ 8>out", host.image());
    assert_eq!(host.sh(run), "0 1 2 3\n");
    let (pod, id) = start(host, "", "ready");
    assert_eq!(host.sh(format!("podrun enter {id} /probe ls /proc/self/fd 7</")), "0 1 2 3\n");
    pod.stop().ok();
}

fn another_user_can_reach_nothing_in_the_data_directory(host: &Host) {
    let (pod, id) = start(host, "", "ready");
    let layer = &host.names("/var/lib/podrun/images/layers")[0];
    let probe = host.path("probe");
    std::fs::copy(paths::probe(), &probe).unwrap();
    let steps = format!(
        "try cat /var/lib/podrun/pods/{id}/probe.log try connect-unix /var/lib/podrun/pods/{id}/control \
         try open /var/lib/podrun/images/layers/{layer}/root/probe try ls /var/lib/podrun/seccomp"
    );
    assert_eq!(
        flat(Cmd::new(probe).words(steps).unprivileged().ok()),
        "EACCES EACCES EACCES EACCES"
    );
    pod.stop().ok();
}
