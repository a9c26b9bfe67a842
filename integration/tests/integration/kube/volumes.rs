//! A manifest's volumes.

use podrun_integration::{Host, Test, mounts, tests, wait_until};

use crate::support::{enter, flat, manifest, play};

pub(super) fn tests() -> Vec<Test> {
    tests![
        objects_become_read_only_files_with_their_modes,
        a_secret_is_on_no_disk_and_in_no_mount_of_the_host_s,
        an_empty_directory_has_its_group_and_its_limit,
        a_sub_path_is_made_and_cannot_escape,
        a_sub_path_is_pinned_until_the_container_restarts,
        mounts_propagate_only_where_a_manifest_asks,
    ]
}

const OBJECTS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {a: \"A\\n\", b: \"B\\n\"}}\n---\n\
                       {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: \"hunter2\\n\"}}";

fn with(host: &Host, volume: &str, mount: &str, steps: &str) -> podrun_integration::Cmd {
    let (mount, volume) = (
        format!("volumeMounts: [{{name: v, mountPath: /v, {mount}}}]"),
        format!("volumes: [{{name: v, {volume}}}]"),
    );
    play(host, steps, &format!("env: [{{name: SUB, value: x}}], {mount}"), &volume)
        .arg(host.file("objects.yaml", OBJECTS))
}

fn objects_become_read_only_files_with_their_modes(host: &Host) {
    for (volume, steps, expected) in [
        (
            "configMap: {name: m, defaultMode: 0744}",
            "stat /v/a cat /v/b readlink /v/a try write /v/c x",
            "RegularFile 0744 0:0 B ..data/a EROFS",
        ),
        (
            "configMap: {name: m, defaultMode: 484, items: [{key: a, path: d/e}, {key: b, path: f, mode: 0400}]}",
            "stat /v/d/e stat /v/f try open /v/a",
            "RegularFile 0744 0:0 RegularFile 0400 0:0 ENOENT",
        ),
        ("secret: {secretName: s}", "cat /v/key stat /v/key", "hunter2 RegularFile 0644 0:0"),
        (
            "downwardAPI: {items: [{path: ns, fieldRef: {fieldPath: metadata.namespace}}]}",
            "cat /v/ns",
            "default",
        ),
        (
            "projected: {sources: [{secret: {name: s}}, {configMap: {name: m}}]}",
            "cat /v/key cat /v/a",
            "hunter2 A",
        ),
    ] {
        assert_eq!(flat(with(host, volume, "", steps).ok()), expected, "{volume}");
    }
    assert_eq!(with(host, "configMap: {name: m}", "subPath: a", "cat /v").ok(), "A\n");
}

fn a_secret_is_on_no_disk_and_in_no_mount_of_the_host_s(host: &Host) {
    let before = mounts::table().len();
    let mut pod = with(host, "secret: {secretName: s}", "", "ready").spawn();
    pod.expect("ready");
    host.sh("! grep -rs -e hunter2 -e '104,117,110' /var/lib/podrun/pods /run /tmp");
    assert_eq!(mounts::table().len(), before);
    pod.stop().ok();
}

fn an_empty_directory_has_its_group_and_its_limit(host: &Host) {
    let grouped = play(
        host,
        "write /v/f x stat /v stat /v/f",
        "volumeMounts: [{name: v, mountPath: /v}]",
        "securityContext: {fsGroup: 6}, volumes: [{name: v, emptyDir: {}}]",
    );
    assert_eq!(flat(grouped.ok()), "Directory 2777 0:6 RegularFile 0644 0:6");
    let fill = |medium: &str| {
        let container = "name: c, PROBE, command: [sh, -c, 'dd if=/dev/zero of=/v/f bs=1M count=2 && exec sleep 100'], volumeMounts: [{name: v, mountPath: /v}]";
        let spec = format!(
            "restartPolicy: Never, containers: [{{{container}}}], volumes: [{{name: v, emptyDir: {{sizeLimit: 1Mi, {medium}}}}}]"
        );
        host.podrun("play -").input(manifest(host, &spec))
    };
    fill("medium: Memory").fails(1, &["No space left"]);
    fill("").fails(1, &["volume v is over its limit"]);
}

fn a_sub_path_is_made_and_cannot_escape(host: &Host) {
    let volume = format!("hostPath: {{path: {}}}", host.dir("data"));
    with(host, &volume, "subPathExpr: 'new/$(SUB)'", "write /v/f y").ok();
    assert_eq!(host.read("data/new/x/f"), "y");
    host.symlink("data/out", host.dir("secret"));
    host.symlink("data/up", "../secret");
    for path in ["out", "up/made", "../secret", "/scratch/secret"] {
        with(host, &volume, &format!("subPath: {path}"), "").fails(254, &[path]);
    }
    assert_eq!(host.names("secret"), [""; 0]);
}

fn a_sub_path_is_pinned_until_the_container_restarts(host: &Host) {
    host.file("data/f", "old");
    let container = "name: c, PROBE, args: [wait-for, /end], volumeMounts: [{name: v, mountPath: /f, subPath: f}]";
    host.podrun("play --detach -").input(manifest(host, &format!("containers: [{{{container}}}], volumes: [{{name: v, hostPath: {{path: /scratch/data}}}}]"))).ok();
    host.file("data/f", "new");
    assert_eq!(enter(host, "p", "cat /f"), "old");
    host.podrun("enter p /probe write /end x").run();
    wait_until("the restart", || host.podrun("enter p /probe cat /f").run().stdout == "new");
    host.podrun("stop p").ok();
}

fn mounts_propagate_only_where_a_manifest_asks(host: &Host) {
    for (way, count) in [("None", 0), ("Bidirectional", 1)] {
        let mount = format!(
            "securityContext: {{privileged: true}}, volumeMounts: [{{name: v, mountPath: /v, mountPropagation: {way}}}]"
        );
        play(host, "mount /v/m", &mount, "volumes: [{name: v, hostPath: {path: /scratch}}]").ok();
        assert_eq!(mounts::at("/scratch/m").iter().count(), count);
    }
    host.unmount("m");
}
