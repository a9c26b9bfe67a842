//! `podrun play --watch`.

use podrun_integration::{Host, Test, tests, wait_for, wait_until};

use crate::support::{enter, manifest};

pub(super) fn tests() -> Vec<Test> {
    tests![a_directory_is_kept_applied_across_watchers,]
}

fn a_directory_is_kept_applied_across_watchers(host: &Host) {
    let pod = |name: &str, value: &str| {
        let container = format!(
            "name: c, PROBE, args: [ready], env: [{{name: V, value: {value}}}], volumeMounts: [{{name: v, mountPath: /v}}]"
        );
        let spec = format!(
            "containers: [{{{container}}}], volumes: [{{name: v, configMap: {{name: m}}}}]"
        );
        manifest(host, &spec).replace("name: p}", &format!("name: {name}}}"))
    };
    let config = |value: &str| {
        host.file(
            "d/m.yaml",
            format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m}}, data: {{k: {value}}}}}"
            ),
        )
    };
    let id = |name: &str| {
        host.pods()
            .iter()
            .find(|it| it["pod"] == format!("default/{name}") && it["ready"] == true)
            .map(|it| it["uuid"].clone())
    };
    let _ =
        (config("one"), host.file("d/a.yaml", pod("a", "x")), host.file("d/b.yaml", pod("b", "x")));
    let _ = (host.file("d/.a.yaml.swp", "junk"), host.file("d/a.yaml~", "junk"));
    let watcher = host.podrun("play --watch /scratch/d").spawn();
    let (a, b) = (wait_for("a", || id("a")), wait_for("b", || id("b")));

    config("two");
    wait_until("the volume", || enter(host, "a", "cat /v/k") == "two");
    host.file("d/b.yaml", pod("b", "changed"));
    wait_until("the new b", || id("b").is_some_and(|id| id != b));
    for (broken, complaint) in [
        (pod("a", "z").replace("args", "arg"), "did you mean"),
        (String::new(), "is empty"),
        (
            pod("a", "z")
                .replace("ready]", "ready], imagePullPolicy: Never")
                .replace("probe:1", "absent:1"),
            "not stored",
        ),
    ] {
        host.file("d/a.yaml", broken);
        watcher.expect_stderr(complaint);
    }
    host.file("d/a.yaml", pod("a", "x"));
    watcher.kill();

    std::fs::remove_file(host.path("d/b.yaml")).unwrap();
    let watcher = host.podrun("play --watch /scratch/d").spawn();
    watcher.expect_stderr("default/b: stopped");
    assert_eq!((id("a"), host.pods().len()), (Some(a), 1));
    watcher.stop().ok();
    host.podrun("rm --force a").ok();
}
