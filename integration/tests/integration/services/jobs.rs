//! Jobs and CronJobs.

use podrun_integration::{Host, Test, tests, wait_until};
use serde_json::{Value, json};

use super::manifests::{controller, object, once, ready, with_volume, write};
use crate::support::status;

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_job_is_retried_up_to_its_limit,
        a_job_is_stopped_at_its_deadline,
        gc_leaves_the_finished_job_that_a_watcher_would_run_again,
        a_cron_job_runs_by_its_schedule_and_makes_up_for_a_missed_run,
        a_cron_job_s_run_waits_for_the_last_one_or_replaces_it,
        a_watcher_killed_while_it_replaces_a_run_leaves_the_next_run_to_its_successor,
    ]
}

fn cron_job(schedule: &str, pod: Value) -> Value {
    object(
        "CronJob",
        "j",
        json!({"schedule": schedule, "jobTemplate": {"spec": {"template": {"spec": pod}}}}),
    )
}

fn a_job_is_retried_up_to_its_limit(host: &Host) {
    for (policy, limit, output) in
        [("Never", 0, "try\n"), ("Never", 1, "try\ntry\n"), ("OnFailure", 1, "try\ntry\n")]
    {
        let mut spec = once(host, "echo try exit 3");
        spec["restartPolicy"] = policy.into();
        let mut job = controller("Job", "j", spec);
        job["spec"]["backoffLimit"] = limit.into();
        let ended = host
            .podrun("play")
            .arg(write(host, "j.yaml", &[job]))
            .fails(3, &["BackoffLimitExceeded"]);
        assert_eq!(ended.stdout, output);
    }
    let flaky = with_volume(once(host, ""), json!({"emptyDir": {}}));
    let mut job = controller("Job", "j", flaky);
    job["spec"]["template"]["spec"]["containers"][0]["args"] =
        json!(["sh", "test -e /v/f || { : >/v/f; exit 1; }"]);
    host.podrun("play").arg(write(host, "j.yaml", &[job])).ok();
    assert_eq!(status(host, "j")["failure"], Value::Null);
}

fn a_job_is_stopped_at_its_deadline(host: &Host) {
    let mut job = controller("Job", "j", once(host, "ready"));
    job["spec"]["activeDeadlineSeconds"] = 1.into();
    host.podrun("play").arg(write(host, "j.yaml", &[job])).fails(1, &["DeadlineExceeded"]);
    assert!(host.podrun("status j").ok().contains("DeadlineExceeded"));
}

fn a_cron_job_runs_by_its_schedule_and_makes_up_for_a_missed_run(host: &Host) {
    let mut spec = with_volume(once(host, ""), json!({"hostPath": {"path": host.dir("out")}}));
    spec["containers"][0]["args"] = json!(["sh", "echo run >>/v/runs"]);
    let runs = || host.sh("cat out/runs 2>/dev/null | wc -l").trim().parse::<u32>().unwrap();
    let file = write(host, "d/j.yaml", &[cron_job("@every 1s", spec.clone())]);
    host.podrun("play").arg(&file).fails(254, &["only a watcher runs"]);
    let watcher = host.podrun("play --watch /scratch/d").spawn();
    wait_until("two runs", || runs() >= 2);
    watcher.stop().ok();
    host.podrun("status --wait j").ok();
    host.podrun("gc --grace-period=0s").ok();

    let before = runs();
    write(host, "d/j.yaml", &[cron_job("0 0 1 1 *", spec)]);
    write(host, "d/other.yaml", &[object("Pod", "other", super::manifests::pod(host, "ready"))]);
    let forget_runs = || {
        host.sh(r#"for file in /var/lib/podrun/schedules/*; do echo '{"default/j":"2020-06-01T00:00:00Z"}' >$file; done"#);
    };
    let watch_briefly = || {
        let watcher = host.podrun("play --watch /scratch/d").spawn();
        ready(host, "other", |_| true);
        wait_until("the missed run", || runs() > before);
        watcher.stop().ok();
        host.podrun("rm --force other").ok();
        wait_until("the run's end", || host.pods().iter().all(|pod| pod["state"] == "exited"));
        assert_eq!(runs(), before + 1);
    };
    forget_runs();
    watch_briefly();
    // A watcher that is killed as the run starts has not noted it, but the pod's record shows it.
    forget_runs();
    watch_briefly();
    host.podrun("gc --grace-period=0s").ok();
    watch_briefly();
}

fn a_cron_job_s_run_waits_for_the_last_one_or_replaces_it(host: &Host) {
    let mut job = cron_job("@every 1s", once(host, "ready"));
    write(host, "d/j.yaml", std::slice::from_ref(&job));
    let watcher = host.podrun("play --watch /scratch/d").spawn();
    let first = ready(host, "j", |_| true);
    host.podrun("status --wait=2s j").fails(254, &["has not ended"]);
    job["spec"]["concurrencyPolicy"] = "Replace".into();
    write(host, "d/j.yaml", &[job]);
    ready(host, "j", |pod| pod["uuid"] != first["uuid"]);
    host.sh("rm d/j.yaml");
    wait_until("its removal", || host.pods().is_empty());
    watcher.stop().ok();
}

fn a_watcher_killed_while_it_replaces_a_run_leaves_the_next_run_to_its_successor(host: &Host) {
    let mut spec = with_volume(once(host, ""), json!({"hostPath": {"path": host.dir("out")}}));
    let script = "trap ': >/v/told' TERM; : >/v/up; until test -e /v/go; do sleep 0.05; done";
    spec["containers"][0]["args"] = json!(["sh", script]);
    let mut job = cron_job("@every 1s", spec);
    write(host, "d/j.yaml", std::slice::from_ref(&job));
    let watcher = host.podrun("play --watch /scratch/d").spawn();
    wait_until("a run", || host.exists("out/up"));
    job["spec"]["concurrencyPolicy"] = "Replace".into();
    write(host, "d/j.yaml", &[job]);
    wait_until("its stop", || host.exists("out/told"));
    watcher.kill();
    let replaced = status(host, "j")["uuid"].clone();
    host.file("out/go", "");
    let count_supervisors = "cat /proc/[0-9]*/comm 2>/dev/null | grep -cx podrun || true";
    wait_until("every supervisor's end", || host.sh(count_supervisors).trim() == "0");
    assert_eq!(status(host, "j")["uuid"], replaced);

    let watcher = host.podrun("play --watch /scratch/d").spawn();
    wait_until("the next run", || host.pods().iter().any(|pod| pod["uuid"] != replaced));
    watcher.stop().ok();
    wait_until("its end", || host.pods().iter().all(|pod| pod["state"] == "exited"));
}

fn gc_leaves_the_finished_job_that_a_watcher_would_run_again(host: &Host) {
    let job = |name: &str| [controller("Job", name, once(host, "echo done"))];
    host.podrun("play").arg(write(host, "plain.yaml", &job("plain"))).ok();
    write(host, "d/j.yaml", &job("j"));
    let watcher = host.podrun("play --watch /scratch/d").spawn();
    wait_until("its end", || {
        host.pods().iter().filter(|pod| pod["state"] == "exited").count() == 2
    });
    wait_until("a collection", || host.podrun("gc --grace-period=1ms").ok().contains("Garbage"));
    assert_eq!(host.pods().iter().map(|pod| &pod["pod"]).collect::<Vec<_>>(), ["default/j"]);
    watcher.stop().ok();
}
