//! Signals, statuses, output and stale state: groups 5 and 6 of the known faults.

use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use podrun_integration::{Cmd, Host, Signal, Test, paths, patience, tests, wait_until};

use crate::support::{start, status};

pub(super) fn tests() -> Vec<Test> {
    tests![
        the_status_is_the_app_s,
        a_signal_ends_a_process_1_that_has_no_handler,
        signals_reach_an_app_that_waits_for_them,
        an_app_that_ignores_the_signal_is_killed_after_its_grace,
        what_the_main_process_leaves_is_ended_and_nothing_else,
        readiness_is_relayed_and_nothing_waits_for_it,
        the_next_start_clears_what_a_killed_supervisor_left,
        a_record_from_before_a_reboot_signals_nobody,
        all_output_passes_and_the_log_keeps_its_end.native_only(),
        a_stalled_reader_does_not_stop_the_supervisor,
        closed_streams_do_not_stop_the_pod,
    ]
}

fn the_status_is_the_app_s(host: &Host) {
    let output = host.probe("", "echo out warn err exit 3").fails(3, &[]);
    assert_eq!((&*output.stdout, &*output.stderr), ("out\n", "err\n"));
    host.probe("--fly", "raise SIGKILL").fails(137, &[]);
    for (program, expected) in
        [("/absent", 127), ("absent", 127), ("/etc/passwd", 126), ("/etc", 126)]
    {
        host.podrun(format!("run --rm --net=none {} --exec {program}", host.image()))
            .fails(expected, &[program]);
    }
}

fn a_signal_ends_a_process_1_that_has_no_handler(host: &Host) {
    for (signal, expected) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let (mut pod, _) = start(host, "", "echo ready pause");
        pod.signal(signal);
        pod.wait().fails(expected, &[]);
    }
}

fn signals_reach_an_app_that_waits_for_them(host: &Host) {
    let (mut pod, _) = start(host, "", "ready signal signal");
    for (signal, name) in
        [(Signal::HUP, "SIGHUP"), (Signal::USR1, "SIGUSR1"), (Signal::INT, "SIGINT")]
    {
        pod.signal(signal);
        assert_eq!(pod.line(), name);
    }
    pod.wait().ok();
}

fn an_app_that_ignores_the_signal_is_killed_after_its_grace(host: &Host) {
    let (pod, id) = start(host, "", "block echo ready pause");
    host.podrun(format!("stop --grace-period=200ms {id}")).ok();
    pod.wait().fails(137, &[]);
}

fn what_the_main_process_leaves_is_ended_and_nothing_else(host: &Host) {
    let mut bystander = Cmd::new(paths::probe()).words("ready").spawn();
    bystander.expect("ready");
    host.probe("--fly", "background pause background pause").ok();
    assert_eq!(host.leftovers().len(), 1);
    assert_eq!(bystander.stop().ok(), "ready\nSIGTERM\n");
}

fn readiness_is_relayed_and_nothing_waits_for_it(host: &Host) {
    let socket = UnixDatagram::bind(host.path("notify")).unwrap();
    socket.set_read_timeout(Some(patience())).unwrap();
    let steps = "ready notify MAINPID=1 notify READY=1";
    let run = format!("run --net=none {} --user=app -- {steps}", host.image());
    let mut pod = host.podrun(run).env("NOTIFY_SOCKET", host.path("notify")).spawn();
    pod.expect("ready");
    assert_eq!(host.pods().len(), 1);
    pod.stop().ok();
    let mut message = [0; 64];
    let length = socket.recv(&mut message).unwrap();
    assert_eq!(&message[..length], b"READY=1\n");
}

fn the_next_start_clears_what_a_killed_supervisor_left(host: &Host) {
    let (pod, id) = start(host, "--fly", "background pause ready");
    let main = status(host, &id)["apps"][0]["pid"].clone();
    pod.kill();
    wait_until("the main process to die", || {
        !host.exists(format!("/proc/{main}/exe/."))
            && host.leftovers().iter().filter(|it| it.starts_with("process")).count() == 1
    });
    assert_eq!(status(host, &id)["state"], "exited");
    host.probe("--fly", "").ok();
    host.assert_clean();
}

fn a_record_from_before_a_reboot_signals_nobody(host: &Host) {
    let (pod, id) = start(host, "", "ready");
    let (path, pid) =
        (format!("/var/lib/podrun/pods/{id}/record"), status(host, &id)["apps"][0]["pid"].clone());
    let (running, supervisor) = (host.read(&path), pod.pid());
    pod.stop().ok();
    let mut bystander = Cmd::new(paths::probe()).words("ready").spawn();
    bystander.expect("ready");
    let reused = format!("\"pid\":{}", bystander.pid());
    host.file(
        &path,
        running
            .replace(&format!("\"pid\":{pid}"), &reused)
            .replace(&format!("\"pid\":{supervisor}"), &reused),
    );
    assert_eq!(status(host, &id)["state"], "exited");
    host.podrun(format!("stop --force {id}")).ok();
    host.podrun(format!("rm --force {id}")).ok();
    assert!(bystander.is_running() && host.pods().is_empty());
    bystander.stop().ok();
}

fn all_output_passes_and_the_log_keeps_its_end(host: &Host) {
    let all = host.podrun(format!("run --net=none {} -- lines 200000 99", host.image())).ok();
    assert_eq!(all.len(), 20_000_000);
    let id = host.pods()[0]["uuid"].as_str().unwrap().to_owned();
    let kept = host.podrun(format!("logs {id}")).ok();
    assert!(all.ends_with(&kept) && (2 << 20..8 << 20).contains(&kept.len()), "{}", kept.len());
}

fn a_stalled_reader_does_not_stop_the_supervisor(host: &Host) {
    let (reader, writer) = std::io::pipe().unwrap();
    let run = format!("run --net=none {} -- lines 100000 99", host.image());
    let mut pod =
        host.podrun(run).into_command().stdout(writer).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a full pipe", || rustix::io::ioctl_fionread(&reader).unwrap() >= 32 << 10);
    host.podrun("stop").arg(host.pods()[0]["uuid"].as_str().unwrap()).ok();
    assert_eq!(pod.wait().unwrap().code(), Some(143));
}

fn closed_streams_do_not_stop_the_pod(host: &Host) {
    let run = format!("podrun run --net=none {} -- lines 20000 9 exit 7", host.image());
    assert_eq!(
        host.sh(format!(
            "{run} <&- >&- 2>&- || echo $?; ({run} || echo $? >status) | true; cat status"
        )),
        "7\n7\n"
    );
}
