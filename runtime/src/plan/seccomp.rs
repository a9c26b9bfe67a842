//! Which system calls a container may make.

use std::collections::BTreeSet;

use oci_spec::runtime::{
    Arch, Capabilities, Capability, LinuxSeccomp, LinuxSeccompAction as Action, LinuxSeccompArg,
    LinuxSeccompArgBuilder, LinuxSeccompOperator as Operator, LinuxSyscall,
};

use super::syscalls::{ALLOWED, ESSENTIAL, FORBIDDEN, GUARDED};
use crate::spec::{Isolation, Seccomp, Security};

/// The flags of `clone` that make namespaces.
const NEW_NAMESPACES: u64 = 0x7e02_0000;

/// Linux's own, and those that only change what `uname` says, or that are a question.
const PERSONALITIES: [u64; 5] = [0, 0x8, 0x2_0000, 0x2_0008, 0xffff_ffff];

pub(super) fn plan(
    security: &Security,
    profile: Option<LinuxSeccomp>,
    capabilities: &Capabilities,
) -> Option<LinuxSeccomp> {
    let refusal = |errno: Option<u32>| match errno {
        Some(_) => (Action::ScmpActErrno, errno),
        None => (Action::ScmpActKillProcess, None),
    };
    // A call that is newer than the lists must look unimplemented, so that libc falls back.
    let unknown = refusal(Some(libc::ENOSYS as u32));
    let (default, rules) = match &security.seccomp {
        Seccomp::Unconfined => return None,
        Seccomp::Default if security.isolation != Isolation::Default => return None,
        Seccomp::Profile(_) => return profile,
        Seccomp::Default => (unknown, usual(capabilities, &[])),
        Seccomp::Remove { calls, errno } => {
            let mut rules = usual(capabilities, calls);
            if refusal(*errno) != unknown {
                rules.push(rule(calls.iter().map(String::as_str), refusal(*errno), None));
            }
            (unknown, rules)
        }
        Seccomp::Retain { calls, errno } => {
            let names = calls.iter().map(String::as_str).chain(ESSENTIAL.split_whitespace());
            (refusal(*errno), vec![rule(names, (Action::ScmpActAllow, None), None)])
        }
    };
    let architectures = match std::env::consts::ARCH {
        "aarch64" => vec![Arch::ScmpArchAarch64, Arch::ScmpArchArm],
        _ => vec![Arch::ScmpArchX86_64, Arch::ScmpArchX86],
    };
    let mut filter = LinuxSeccomp::default();
    filter.set_default_action(default.0).set_default_errno_ret(default.1);
    filter.set_architectures(Some(architectures)).set_syscalls(Some(rules));
    Some(filter)
}

/// The default filter's rules, with none for the calls in `without`.
fn usual(capabilities: &Capabilities, without: &[String]) -> Vec<LinuxSyscall> {
    let (allow, deny) = ((Action::ScmpActAllow, None), (Action::ScmpActErrno, Some(1)));
    let guarded = |wanted: bool| {
        let lists = GUARDED.iter().filter(move |(it, _)| capabilities.contains(it) == wanted);
        lists.flat_map(|(_, calls)| calls.split_whitespace())
    };
    let earned: BTreeSet<&str> = guarded(true).collect();
    let denied = guarded(false).filter(|call| !earned.contains(call));
    let when = |call, verdict, op, value, two| rule([call], verdict, Some(test(op, value, two)));
    let vsock = libc::AF_VSOCK as u64;
    let mut rules = vec![
        rule(ALLOWED.split_whitespace().chain(earned.iter().copied()), allow, None),
        rule(FORBIDDEN.split_whitespace().chain(denied), deny, None),
        // No network namespace divides it.
        when("socket", allow, Operator::ScmpCmpNe, vsock, 0),
        when("socket", deny, Operator::ScmpCmpEq, vsock, 0),
    ];
    rules.extend(PERSONALITIES.map(|it| when("personality", allow, Operator::ScmpCmpEq, it, 0)));
    if capabilities.contains(&Capability::SysAdmin) {
        rules.push(rule(["clone", "clone3"], allow, None));
    } else {
        // A filter cannot read the flags of `clone3`, so that one stays unimplemented.
        rules.push(when("clone", allow, Operator::ScmpCmpMaskedEq, NEW_NAMESPACES, 0));
        let flags = (0..32).map(|bit| 1 << bit).filter(|flag| flag & NEW_NAMESPACES != 0);
        rules.extend(flags.map(|flag| when("clone", deny, Operator::ScmpCmpMaskedEq, flag, flag)));
    }
    for rule in rules.iter_mut().filter(|_| !without.is_empty()) {
        rule.set_names(rule.names().iter().filter(|it| !without.contains(it)).cloned().collect());
    }
    rules.retain(|rule| !rule.names().is_empty());
    rules
}

fn rule<'a>(
    names: impl IntoIterator<Item = &'a str>,
    (action, errno): (Action, Option<u32>),
    test: Option<LinuxSeccompArg>,
) -> LinuxSyscall {
    let mut rule = LinuxSyscall::default();
    rule.set_names(names.into_iter().map(str::to_owned).collect()).set_action(action);
    rule.set_errno_ret(errno).set_args(test.map(|test| vec![test]));
    rule
}

/// A test of the first argument.
fn test(op: Operator, value: u64, value_two: u64) -> LinuxSeccompArg {
    let test = LinuxSeccompArgBuilder::default().index(0_usize).op(op).value(value);
    test.value_two(value_two).build().unwrap_or_default()
}
