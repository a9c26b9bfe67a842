//! What the default seccomp filter and the default AppArmor profile answer, and who gets them.

use nix::libc;
use podrun_cri_api::v1;
use podrun_integration::cri::{Cri, container};
use podrun_integration::{Cmd, Host, Test, paths, skip, tests};

use crate::security::requests::{container_with, output};
use crate::support::{bind, flat, play};

pub(super) fn tests() -> Vec<Test> {
    tests![
        the_default_filter_answers_each_call_as_the_page_says,
        a_call_of_the_x32_abi_kills_its_caller,
        a_manifest_gets_the_filter_unasked_and_a_cri_request_does_not,
        the_filter_can_be_turned_off_for_socketcall,
        only_a_cri_container_gets_the_default_apparmor_profile.systemd(),
        without_its_profile_the_server_warns_and_goes_on,
    ]
}

/// It has this number on every architecture, and the `libc` crate has no name for it.
const LSM_LIST_MODULES: i64 = 461;

/// No kernel has it.
const UNKNOWN_CALL: i64 = 9999;

/// A container that makes the call `number` with null arguments, and prints the error's number.
/// It borrows the host's Perl, which can make any call.
fn call(host: &Host, flags: &str, number: i64) -> Cmd {
    let perl = host.require("perl");
    let script = host.file("call.pl", format!("syscall({number}, 0, 0, 0); print $! + 0;"));
    let steps = format!("sh 'exec busybox chroot /host {} {script}'", perl.display());
    let root = bind("/", "/host", ",readOnly=true");
    host.podrun(format!("run --rm --net=none {root} {} {flags} -- {steps}", host.image()))
}

fn the_default_filter_answers_each_call_as_the_page_says(host: &Host) {
    let error = |flags: &str, number: i64| call(host, flags, number).ok().parse::<i32>().unwrap();
    for (number, expected) in [
        (libc::SYS_unshare, libc::EPERM),
        (libc::SYS_keyctl, libc::EPERM),
        (libc::SYS_add_key, libc::EPERM),
        (libc::SYS_io_uring_setup, libc::EPERM),
        (libc::SYS_pivot_root, libc::EPERM),
        (libc::SYS_clone3, libc::ENOSYS),
        (UNKNOWN_CALL, libc::ENOSYS),
    ] {
        assert_eq!(error("", number), expected, "call {number}");
    }
    // Where the kernel objects to the null arguments, the filter has let the call through.
    let admin = "--caps-retain=CAP_SYS_ADMIN,CAP_SYS_CHROOT";
    assert_eq!(error(admin, libc::SYS_pivot_root), libc::EFAULT);
    assert_eq!(error(admin, libc::SYS_clone3), libc::EINVAL);

    // An older libseccomp does not know this call, and then no capability lets it through.
    let answers = (error("", LSM_LIST_MODULES), error(admin, LSM_LIST_MODULES));
    let kernels = error("--insecure-options=seccomp", LSM_LIST_MODULES);
    let expected = [(libc::EPERM, kernels), (libc::ENOSYS, libc::ENOSYS)];
    assert!(expected.contains(&answers), "{answers:?}");
}

fn a_call_of_the_x32_abi_kills_its_caller(host: &Host) {
    const X32: i64 = 0x4000_0000;
    if !cfg!(target_arch = "x86_64") {
        skip("only x86-64 has the x32 ABI");
    }
    call(host, "", X32 | libc::SYS_getpid).fails(128 + libc::SIGSYS, &[]);
}

fn a_manifest_gets_the_filter_unasked_and_a_cri_request_does_not(host: &Host) {
    let steps = "status Seccomp";
    assert_eq!(play(host, steps, "", "").ok(), "2\n");
    let cri = Cri::start(host, "");
    let answer = output(host, &cri, &cri.sandbox("p").unwrap(), container("c", steps));
    assert_eq!(answer.unwrap(), "0");
    cri.finish();
}

fn the_filter_can_be_turned_off_for_socketcall(host: &Host) {
    let (getpid, socketcall) = (20, 102);
    if Cmd::new(paths::probe()).words(format!("call-32 {getpid} 0")).run().status != 0 {
        skip("this machine runs no 32-bit x86 code");
    }
    let steps = format!("try call-32 {socketcall} 1");
    assert_eq!(host.probe("", &steps).ok(), "EPERM\n");
    assert_eq!(host.probe("--insecure-options=seccomp", &steps).ok(), "EFAULT\n");
}

fn require_apparmor() {
    let enabled = std::fs::read("/sys/module/apparmor/parameters/enabled").unwrap_or_default();
    if !enabled.starts_with(b"Y") {
        skip("this kernel has no AppArmor; the guest of `make test-guest` has");
    }
}

/// It loads a profile into the kernel, which a throwaway host would share with the real one.
fn only_a_cri_container_gets_the_default_apparmor_profile(host: &Host) {
    require_apparmor();
    host.require("apparmor_parser");
    let label = "cat /proc/self/attr/current";
    assert_eq!(host.probe("", label).ok(), "unconfined\n");
    assert_eq!(play(host, label, "", "").ok(), "unconfined\n");

    // With these, and with no seccomp filter, only the profile is left to refuse the steps.
    let add_capabilities = vec!["SYS_ADMIN".to_owned()];
    let context = v1::LinuxContainerSecurityContext {
        capabilities: Some(v1::Capability { add_capabilities, ..Default::default() }),
        readonly_paths: vec!["/proc/bus".into()],
        ..Default::default()
    };
    let steps = format!(
        "{label} try mount /m try socket {} try open-rw /proc/sys/kernel/domainname",
        libc::AF_ALG
    );
    // The sandbox logs in /scratch, which on the real host is not this test's own directory.
    host.symlink("logs", "/scratch/logs");
    host.sh("rm -f logs/confined.log");
    let cri = Cri::start(host, "");
    let pod = cri.sandbox("p").unwrap();
    let answers = output(host, &cri, &pod, container_with("confined", &steps, context)).unwrap();
    assert_eq!(flat(answers), "podrun-default (enforce) EACCES EACCES EACCES");
    cri.finish();
}

/// A throwaway host has no securityfs, through which a profile would be loaded.
fn without_its_profile_the_server_warns_and_goes_on(host: &Host) {
    require_apparmor();
    let cri = Cri::start(host, "");
    cri.server.expect_stderr("containers get no profile by default");
    let config = container("c", "cat /proc/self/attr/current");
    assert_eq!(output(host, &cri, &cri.sandbox("p").unwrap(), config).unwrap(), "unconfined");
    cri.finish();
}
