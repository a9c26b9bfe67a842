//! What each level of isolation protects, what it does not, and the rules that hold at all of them.

use std::fs::File;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use podrun_integration::{Cmd, Host, Test, paths, skip, tests};
use rustix::fs::SealFlags;

use crate::security::marker::{MARKER, Marker, assert_unseen};
use crate::support::{bind, flat, start};

pub(super) fn tests() -> Vec<Test> {
    tests![
        the_host_s_files_and_processes_are_out_of_sight_except_under_fly,
        only_the_host_s_network_reaches_its_loopback_and_abstract_sockets,
        a_container_s_root_can_leave_a_set_uid_file_in_a_volume.on_disk(),
        every_level_has_a_session_keyring_of_its_own,
        a_program_that_is_on_no_mount_runs_from_a_sealed_copy,
        the_standard_streams_are_not_the_caller_s_own,
        an_export_follows_no_link_that_is_swapped_in,
    ]
}

fn the_host_s_files_and_processes_are_out_of_sight_except_under_fly(host: &Host) {
    let marker = Marker::new(host);
    let mut bystander = Cmd::new(paths::probe()).words("ready").spawn();
    bystander.expect("ready");
    let pid = bystander.pid();
    let steps = format!("try open {MARKER} try open /proc/{pid}/root{MARKER} try ls /proc/{pid}");
    for level in ["", "--privileged"] {
        assert_eq!(flat(host.probe(level, &steps).ok()), "ENOENT ENOENT ENOENT", "{level}");
    }
    assert_eq!(flat(host.probe("--fly", &steps).ok()), "ENOENT ok ok");
    bystander.stop().ok();
    marker.assert_untouched();
}

fn only_the_host_s_network_reaches_its_loopback_and_abstract_sockets(host: &Host) {
    let mut server = Cmd::new(paths::probe()).words("listen 8080 hello ready").spawn();
    server.expect("ready");
    let address = SocketAddr::from_abstract_name("claims").unwrap();
    let _socket = UnixDatagram::bind_addr(&address).unwrap();
    let steps = "try connect 127.0.0.1:8080 sh 'NOTIFY_SOCKET=@claims exec /probe try notify x'";
    assert_eq!(flat(host.probe("--net=none", steps).ok()), "ECONNREFUSED ECONNREFUSED");
    assert_eq!(flat(host.probe("--net=host", steps).ok()), "ok ok");
    server.stop().ok();
}

fn a_container_s_root_can_leave_a_set_uid_file_in_a_volume(host: &Host) {
    let volume = bind(&host.dir("data"), "/data", "");
    for level in ["", "--private-users"] {
        let steps = "write /data/f x sh 'busybox chmod 4755 /data/f'";
        host.probe(format!("{level} {volume}"), steps).ok();
        assert_eq!(host.sh("stat -c '%a %u' data/f; rm data/f"), "4755 0\n", "{level}");
    }
}

fn every_level_has_a_session_keyring_of_its_own(host: &Host) {
    if Cmd::new(paths::probe()).words("try keyring").ok() != "ok\n" {
        skip("this kernel has no keyrings");
    }
    // The default filter would keep the container from asking which keyring it has.
    for level in ["--net=none --insecure-options=seccomp", "--net=none --privileged", "--fly"] {
        let run = format!("exec podrun run --rm {level} {} -- keyring", host.image());
        let ids = Cmd::new(paths::probe()).args(["keyring", "sh", &run]).ok();
        let (callers, containers) = ids.trim().split_once('\n').unwrap();
        assert_ne!(callers, containers, "{level}");
    }
}

fn a_program_that_is_on_no_mount_runs_from_a_sealed_copy(host: &Host) {
    let podrun = paths::programs().join("podrun");
    let script = format!(
        "touch program; mount --bind {} program; exec 9<program; umount --lazy program
         exec /proc/self/fd/9 run --rm --net=none {} -- ready",
        podrun.display(),
        host.image()
    );
    let mut pod = Cmd::new("bash").args(["-ec", &script]).dir(host.path("")).spawn();
    pod.expect("ready");
    let program = File::open(format!("/proc/{}/exe", host.pods()[0]["pid"])).unwrap();
    let seals = rustix::fs::fcntl_get_seals(program).unwrap();
    assert!(seals.contains(SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK), "{seals:?}");
    pod.stop().ok();
}

/// A container could open the caller's file again through `/proc`, and for writing.
fn the_standard_streams_are_not_the_caller_s_own(host: &Host) {
    host.file("input", "");
    let steps = "readlink /proc/self/fd/0 readlink /proc/self/fd/1 readlink /proc/self/fd/2";
    let (pod, id) = start(host, "", "ready");
    let run = format!("podrun run --rm --net=none {} --", host.image());
    for command in [run, format!("podrun enter {id} /probe")] {
        let streams = host.sh(format!("{command} {steps} <input >output 2>errors; cat output"));
        let is_own = |stream: &&str| stream.starts_with("pipe:") || *stream == "/dev/null";
        assert_eq!(streams.lines().filter(is_own).count(), 3, "{streams}");
    }
    pod.stop().ok();
}

fn an_export_follows_no_link_that_is_swapped_in(host: &Host) {
    let marker = Marker::new(host);
    let volume = "--volume db,kind=named --mount volume=db,target=/v";
    let steps = format!("write /v/f fine symlink /v/link {MARKER} swap /v/f /v/link 1 ready");
    let (pod, _) = start(host, volume, &steps);
    let mut exports = 0;
    for _ in 0..30 {
        // A swap at the wrong moment may fail an export, but must never put the marker in one.
        if host.podrun("volume export --overwrite db /scratch/db.tar").run().status == 0 {
            assert_unseen(&host.read("db.tar"));
            exports += 1;
        }
    }
    assert!(exports > 0);
    pod.stop().ok();
    marker.assert_untouched();
}
