//! The default seccomp filter, and its cache.

use nix::libc::EPERM;
use podrun_integration::oci::{Image, Layer};
use podrun_integration::{Cmd, Host, Test, paths, skip, tests};

use crate::support::flat;

pub(super) fn tests() -> Vec<Test> {
    tests![
        crypto_and_hypervisor_sockets_are_refused_however_the_family_is_spelled,
        a_32_bit_call_cannot_make_those_sockets,
        a_32_bit_arm_program_cannot_make_those_sockets,
        a_damaged_cache_is_made_again,
    ]
}

const AF_UNIX: u64 = 1;
const AF_ALG: u64 = 38;
const AF_VSOCK: u64 = 40;

fn crypto_and_hypervisor_sockets_are_refused_however_the_family_is_spelled(host: &Host) {
    let attempt = |family: u64| flat(host.probe("", format!("try socket {family}")).ok());
    assert_eq!(attempt(AF_UNIX), "ok");
    for family in [AF_ALG, AF_VSOCK] {
        assert_eq!(attempt(family), "EPERM");
        assert_eq!(attempt(family | 1 << 32), "ENOSYS");
        assert_eq!(attempt(family | 1 << 63), "ENOSYS");
    }
}

fn a_32_bit_call_cannot_make_those_sockets(host: &Host) {
    let (getpid, socketcall, socket) = (20, 102, 359);
    if Cmd::new(paths::probe()).words(format!("call-32 {getpid} 0")).run().status != 0 {
        skip("this machine runs no 32-bit x86 code");
    }
    let steps = format!(
        "try call-32 {getpid} 0 try call-32 {socket} {AF_ALG} try call-32 {socket} {AF_VSOCK} \
         try call-32 {socketcall} 1"
    );
    assert_eq!(flat(host.probe("", &steps).ok()), "ok EPERM EPERM EPERM");
    let removing = "--seccomp=mode=remove,errno=EACCES,bind";
    let run = format!("run --rm --net=none {} {removing} -- {steps}", host.image());
    assert_eq!(flat(host.podrun(run).ok()), "ok EPERM EPERM EPERM");
    // The kernel's own answer to a socket of no type shows that an ordinary family gets through.
    let ordinary = host.probe("", format!("try call-32 {socket} {AF_UNIX}")).ok();
    assert_eq!(ordinary, "ESOCKTNOSUPPORT\n");
}

fn a_32_bit_arm_program_cannot_make_those_sockets(host: &Host) {
    if !cfg!(target_arch = "aarch64") {
        skip("this is no arm64 machine");
    }
    let bare = host.file("bare", arm_socket_program(AF_UNIX));
    let status = host.sh(format!("chmod +x {bare}; {bare} 2>/dev/null && echo 0 || echo $?"));
    if status.trim() != "0" {
        skip("this machine runs no 32-bit Arm code");
    }
    for (family, errno) in [(AF_UNIX, 0), (AF_ALG, EPERM), (AF_VSOCK, EPERM)] {
        let layer = Layer::new().file("socket", arm_socket_program(family)).mode(0o755);
        let name = format!("family-{family}");
        host.import(&Image::new().layer(layer).entrypoint(&["/socket"]), &name);
        host.podrun(format!("run --rm --net=none {name}")).fails(errno, &[]);
    }
}

/// A 32-bit Arm program that makes a socket of `family`, and exits with the call's errno or 0.
/// The probe cannot do it, since on arm64 a 64-bit process has no way to make a 32-bit call.
fn arm_socket_program(family: u64) -> Vec<u8> {
    let code = [
        0xe3a0_0000 | family as u32, // mov r0, #family
        0xe3a0_1005,                 // mov r1, #SOCK_SEQPACKET
        0xe3a0_2000,                 // mov r2, #0
        0xe300_7119,                 // movw r7, #281 (socket)
        0xef00_0000,                 // svc 0
        0xe270_0000,                 // rsbs r0, r0, #0
        0x43a0_0000,                 // movmi r0, #0
        0xe3a0_7001,                 // mov r7, #1 (exit)
        0xef00_0000,                 // svc 0
    ];
    let (base, header_size, segment_size) = (0x1_0000, 52, 32);
    let start = header_size + segment_size;
    let size = start + 4 * code.len() as u32;
    let (executable, arm, eabi_5) = (2, 40, 0x0500_0000);
    let identity = [u32::from_le_bytes(*b"\x7fELF"), 0x01_01_01, 0, 0];
    let header = [executable | arm << 16, 1, base + start, header_size, 0, eabi_5];
    let table_sizes = [header_size | segment_size << 16, 1, 0];
    let (load, read_and_execute) = (1, 5);
    let segment = [load, 0, base, base, size, size, read_and_execute, 0x1_0000];
    let words = [&identity[..], &header, &table_sizes, &segment, &code].concat();
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn a_damaged_cache_is_made_again(host: &Host) {
    const CACHE: &str = "/var/lib/podrun/seccomp";
    let run = || host.probe("", "try unshare-user").run();
    assert_eq!(run().ok(), "EPERM\n");
    let path = format!("{CACHE}/{}", host.names(CACHE)[0]);
    let sound = std::fs::read(&path).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    // One instruction, which the kernel would load: allow everything.
    let allow_all = vec![0x06, 0, 0, 0, 0, 0, 0xff, 0x7f];
    for damaged in [Vec::new(), sound[..sound.len() - 8].to_vec(), flipped, allow_all] {
        host.file(&path, damaged);
        assert_eq!(run().fails(0, &["damaged"]).stdout, "EPERM\n");
        assert_eq!(std::fs::read(&path).unwrap(), sound);
    }
}
