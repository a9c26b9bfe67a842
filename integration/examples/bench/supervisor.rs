//! What a running pod costs: entering it, logging its output, and doing nothing.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use podrun_integration::{Host, IMAGE, Running, paths, wait_until};
use rustix::fs::{CWD, Mode};
use rustix::process::{Pid, Signal};

use crate::figure::Figure;
use crate::peers::{Podman, tool};
use crate::race::{Race, milliseconds, time};
use crate::start::Work;

/// How much of a container's output podrun keeps in one file.
const LOG_FILE_SIZE: &str = "4mb";

pub(crate) fn enter(host: &Host) -> Vec<Figure> {
    let work = Work::new(host, "", 4, "/probe ready");
    let _pod = ready(work.podrun("--rm --uuid-file-save=/scratch/uuid").spawn());
    let _container = ready(work.peer("crun", "", "bench").spawn());
    let enter = format!("enter {} /bin/true", host.read("uuid"));
    let race = Race::new("Enter and run /bin/true", 30, || time(host.podrun(&enter))).peer(
        "crun exec",
        1.0,
        || time(tool("crun").words("exec bench /bin/true")),
    );
    vec![race.run()]
}

fn ready(mut container: Running) -> Running {
    container.expect("ready");
    container
}

/// 1 GiB in lines of 128 bytes. Both sides write the CRI's format, in files of the same size.
pub(crate) fn logs(host: &Host) -> Vec<Figure> {
    let podman = Podman::new(host);
    podman.import(host.default_archive(), host.image());
    let gates = host.dir("gates");
    for gate in ["go", "done"] {
        rustix::fs::mkfifoat(CWD, format!("{gates}/{gate}"), Mode::RWXU).unwrap();
    }
    let steps = format!("cat /gates/go lines {} 127 cat /gates/done", (1 << 30) / 128);
    let (mut own_cpu, mut their_cpu) = (Vec::new(), Vec::new());

    let podrun = || {
        let volume = format!("--volume g,kind=host,source={gates} --mount volume=g,target=/gates");
        host.podrun(format!("run --detach --rm --net=host {volume} {IMAGE} -- {steps}")).ok();
        let time = pass_gates(&gates, host.pods()[0]["pid"].as_i64().unwrap(), &mut own_cpu);
        wait_until("the pod to go", || host.pods().is_empty());
        time
    };
    let conmon = || {
        let flags = format!("--net=host --log-opt=max-size={LOG_FILE_SIZE} -v {gates}:/gates");
        podman.command(format!("run --detach --name=logs {flags} {IMAGE} {steps}")).ok();
        let pid = podman.command("inspect --format={{.State.ConmonPid}} logs").ok();
        let time = pass_gates(&gates, pid.trim().parse().unwrap(), &mut their_cpu);
        podman.command("rm --force logs").ok();
        time
    };
    let time = Race::new("Log 1 GiB of output", 3, podrun).peer("conmon", 1.0, conmon).run();
    let cpu = Figure::new("Log 1 GiB of output, the logger's CPU", "ms", own_cpu.split_off(1));
    vec![time, cpu.against("conmon", Some(1.0), their_cpu.split_off(1))]
}

/// Lets a container through its first gate, and returns how long it takes to reach the second.
/// Notes the CPU time that the process `logger` used meanwhile.
fn pass_gates(gates: &str, logger: i64, cpu: &mut Vec<f64>) -> Duration {
    let open = |gate| File::options().write(true).open(format!("{gates}/{gate}")).unwrap();
    let used = || Duration::from_nanos(number(logger, "schedstat", ""));
    let go = open("go");
    let (start, before) = (Instant::now(), used());
    drop(go);
    let _done = open("done");
    cpu.push(milliseconds(used() - before));
    start.elapsed()
}

pub(crate) fn memory(host: &Host) -> Vec<Figure> {
    let work = Work::new(host, "--privileged", 4, "/probe ready");
    let start = || ready(work.podrun("--rm").spawn());
    let pss = |pods: &[Running]| pods.iter().map(|pod| pss(pod.pid().into())).collect();
    let switches = |pods: &[Running]| -> u64 {
        let of = |pod: &Running| number(pod.pid().into(), "status", "voluntary_ctxt_switches:");
        pods.iter().map(of).sum()
    };
    let idle = || std::thread::sleep(Duration::from_secs(3));

    let mut pods = vec![start()];
    idle();
    let alone = Figure::new("Supervisor's PSS, 1 pod", "MiB", pss(&pods)).at_most(2.0);
    pods.extend((1..20).map(|_| start()));
    idle();
    let each = Figure::new("Supervisor's PSS, 20 idle pods", "MiB", pss(&pods)).at_most(1.0);
    let before = switches(&pods);
    idle();
    let woken = vec![(switches(&pods) - before) as f64];
    vec![alone, each, Figure::new("20 idle supervisors, in 3 s", "wake-ups", woken).at_most(0.0)]
}

/// Each pod writes 1,000 lines a second, and goes on while it is measured.
pub(crate) fn memory_while_logging(host: &Host) -> Vec<Figure> {
    let script = host.file("chatter", "while /probe lines 100 127; do sleep 0.1; done");
    let volume = format!("--volume s,kind=host,source={script} --mount volume=s,target=/chatter");
    let work = Work::new(host, &format!("--privileged {volume}"), 4, "/bin/sh /chatter");
    let start = || work.podrun("--rm").into_command().stdout(Stdio::null()).spawn().unwrap();
    let mut pods: Vec<Child> = (0..20).map(|_| start()).collect();
    std::thread::sleep(Duration::from_secs(6));
    let each = pods.iter().map(|pod| pss(pod.id().into())).collect();
    for pod in &mut pods {
        assert_eq!(pod.try_wait().unwrap(), None, "a pod stopped logging");
        rustix::process::kill_process(Pid::from_child(pod), Signal::TERM).unwrap();
        pod.wait().unwrap();
    }
    vec![Figure::new("Supervisor's PSS, 20 pods that are logging", "MiB", each).at_most(1.0)]
}

/// In MiB.
fn pss(pid: i64) -> f64 {
    number(pid, "smaps_rollup", "Pss:") as f64 / 1024.0
}

pub(crate) fn size(_: &Host) -> Vec<Figure> {
    let bytes = fs::metadata(paths::programs().join("podrun")).unwrap().len();
    vec![Figure::new("podrun's file", "MiB", vec![bytes as f64 / 1024.0 / 1024.0]).at_most(16.0)]
}

/// The number after `label`, at the start of a line of one of a process's files.
fn number(pid: i64, file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let rest = text.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}
