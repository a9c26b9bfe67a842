//! Whom the host policy binds, and what it leaves alone.

use podrun_cri_api::v1::{self, NamespaceMode};
use podrun_integration::cri::{Cri, container};
use podrun_integration::{Host, Test, tests, wait_until};

use crate::security::marker::{MARKER, Marker};
use crate::security::requests::{container_with, in_pid_namespace, mount, output};
use crate::support::{bind, enter, flat, manifest, play, start};

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_flag_replaces_its_key_of_the_policy,
        a_pod_keeps_the_policy_that_it_started_under,
        a_server_and_a_watcher_keep_the_policy_that_they_started_under,
        an_automount_is_writable_and_gives_way_to_the_pod_s_own,
        the_user_is_set_only_for_a_pod_of_the_listed_namespace,
        a_rule_about_registries_alone_refuses_no_privilege,
        id_maps_need_allowing_only_where_the_user_is_set.on_disk(),
        a_kubelet_s_pod_directory_needs_an_entry,
        an_entry_is_not_followed_through_a_directory_that_others_can_write_to,
        an_ordinary_pod_s_network_and_names_need_no_allowing,
        a_sibling_s_pid_namespace_needs_no_allowing,
        an_exec_a_probe_and_a_hook_run_as_the_policy_s_user,
    ]
}

const CONFIG: &str = "/etc/podrun/config.toml";

/// It allows no more than the logs of the tests' CRI pods.
const RESTRICTED: &str = "--host-path-prefixes-allowed=/scratch/logs";

fn a_flag_replaces_its_key_of_the_policy(host: &Host) {
    host.file(CONFIG, "host-path-prefixes-allowed = ['/scratch/a']\n");
    let (a, b) = (bind(&host.dir("a"), "/d", ""), bind(&host.dir("b"), "/d", ""));
    let flag = "--host-path-prefixes-allowed=/scratch/b";
    host.probe(&a, "").ok();
    host.probe(&b, "").fails(254, &["host policy"]);
    host.probe(format!("{flag} {a}"), "").fails(254, &["host policy"]);
    host.probe(format!("{flag} {b}"), "").ok();
}

fn a_pod_keeps_the_policy_that_it_started_under(host: &Host) {
    let marker = Marker::new(host);
    host.file(CONFIG, "host-path-prefixes-allowed = ['/scratch/shared']\n");
    let source = host.file("shared/f", "old");
    let (pod, id) = start(host, &bind(&source, "/f", ",follow=links"), "ready");

    host.file(CONFIG, "host-path-prefixes-allowed = ['/scratch/private']\n");
    host.file(&source, "new");
    wait_until("the new file", || enter(host, &id, "cat /f") == "new");
    host.symlink(&source, MARKER);
    pod.expect_stderr("host policy");
    assert_eq!(enter(host, &id, "cat /f"), "new");
    pod.stop().ok();
    marker.assert_untouched();
}

fn a_server_and_a_watcher_keep_the_policy_that_they_started_under(host: &Host) {
    let data = host.dir("data");
    let write_manifest = |name: &str| {
        let mounts = "volumeMounts: [{name: v, mountPath: /v}]";
        let spec = format!(
            "containers: [{{name: c, PROBE, args: [write, /v/{name}, x, ready], {mounts}}}],
             volumes: [{{name: v, hostPath: {{path: {data}}}}}]"
        );
        let pod = manifest(host, &spec).replace("{name: p}", &format!("{{name: {name}}}"));
        host.file(format!("manifests/{name}.yaml"), pod);
    };
    let start_container = |cri: &Cri| {
        let config = v1::ContainerConfig { mounts: vec![mount(&data, "/v")], ..container("c", "") };
        output(host, cri, &cri.sandbox("p").unwrap(), config)
    };
    write_manifest("first");
    let watcher = host.podrun("play --watch /scratch/manifests").spawn();
    wait_until("the first pod", || host.exists("data/first"));
    let cri = Cri::start(host, "");

    host.file(CONFIG, "host-path-prefixes-allowed = ['/scratch/logs']\n");
    write_manifest("second");
    wait_until("the second pod", || host.exists("data/second"));
    start_container(&cri).unwrap();
    host.sh("rm manifests/*");
    wait_until("their removal", || host.pods().len() == 1);
    watcher.stop().ok();
    cri.finish();

    let cri = Cri::start(host, "");
    assert!(start_container(&cri).unwrap_err().message().contains("host policy"));
    cri.finish();
}

fn an_automount_is_writable_and_gives_way_to_the_pod_s_own(host: &Host) {
    let automount = format!("--host-automounts={}", host.dir("common"));
    host.probe(&automount, "write /scratch/common/f automatic").ok();
    assert_eq!(host.read("common/f"), "automatic");

    host.file("own/f", "own");
    let own = bind("/scratch/own", "/scratch/common", "");
    assert_eq!(host.probe(format!("{automount} {own}"), "cat /scratch/common/f").ok(), "own");
}

fn the_user_is_set_only_for_a_pod_of_the_listed_namespace(host: &Host) {
    let rule = "--run-as-user=maps=2002,default=2003";
    let play_as = |metadata: &str, privileged: bool| {
        let context = format!("securityContext: {{privileged: {privileged}}}");
        let container = format!("{{name: c, PROBE, args: [id], {context}}}");
        let pod = manifest(host, &format!("restartPolicy: Never, containers: [{container}]"));
        let command = host.podrun(format!("{rule} play --rm --namespace=maps -"));
        command.input(pod.replace("{name: p}", metadata))
    };
    assert_eq!(play_as("{name: p}", false).ok(), "2002:2002 2002\n");
    play_as("{name: p}", true).fails(254, &["--allow-privileged"]);

    let elsewhere = "{name: p, namespace: other}";
    assert_eq!(play_as(elsewhere, true).ok(), "0:0 0\n");
    play_as(elsewhere, true).arg("--allow-privileged=false").fails(254, &["host policy"]);

    assert_eq!(host.probe(rule, "id").ok(), "0:0 0\n");
    assert_eq!(host.probe(format!("{rule} --pod-name=x"), "id").ok(), "2003:2003 2003\n");
}

fn a_rule_about_registries_alone_refuses_no_privilege(host: &Host) {
    let flags = "--enforced-docker-registry=registry.test --privileged";
    assert_eq!(host.probe(flags, "mount-flags /sys").ok(), "rw\n");
}

fn id_maps_need_allowing_only_where_the_user_is_set(host: &Host) {
    let private = |policy: &str| play(host, "", "", "hostUsers: false").words(policy);
    private("--run-as-user=default=7").fails(254, &["user namespace", "--allow-privileged"]);
    private("--run-as-user=default=7 --allow-privileged").ok();
    private(RESTRICTED).ok();

    let cri = Cri::start(host, "--run-as-user=n=7");
    let ids = vec![v1::IdMapping { container_id: 0, host_id: 7, length: 1 }];
    let data = mount(&host.dir("data"), "/data");
    let mapped = v1::Mount { uid_mappings: ids.clone(), gid_mappings: ids, ..data };
    let config = v1::ContainerConfig { mounts: vec![mapped], ..container("c", "") };
    let refusal = output(host, &cri, &cri.sandbox("p").unwrap(), config).unwrap_err();
    assert!(refusal.message().contains("does not allow an id-mapped mount"), "{refusal}");
    cri.finish();
}

fn a_kubelet_s_pod_directory_needs_an_entry(host: &Host) {
    let hosts = bind(&host.file("/var/lib/kubelet/pods/1/etc-hosts", "listed"), "/f", "");
    host.probe(format!("{RESTRICTED} {hosts}"), "").fails(254, &["host policy"]);
    let entry = "--host-path-prefixes-allowed=/var/lib/kubelet/pods";
    assert_eq!(host.probe(format!("{entry} {hosts}"), "cat /f").ok(), "listed");
}

fn an_entry_is_not_followed_through_a_directory_that_others_can_write_to(host: &Host) {
    let entry = host.symlink("links/entry", host.dir("data"));
    let flags = format!("--host-paths-allowed={entry} {}", bind(&entry, "/d", ""));
    for change in ["chmod 775 links", "chmod 757 links", "chown 1000 links"] {
        host.sh("chown 0 links; chmod 755 links");
        host.probe(&flags, "").ok();
        host.sh(change);
        host.probe(&flags, "").fails(254, &["host policy"]);
    }
}

fn an_ordinary_pod_s_network_and_names_need_no_allowing(host: &Host) {
    host.file("/etc/resolv.conf", "nameserver 10.0.0.1\n");
    let named = "--net=host --volume db,kind=named --mount volume=db,target=/v";
    let steps = "write /v/f x cat /etc/resolv.conf";
    assert_eq!(host.probe(format!("{RESTRICTED} {named}"), steps).ok(), "nameserver 10.0.0.1\n");

    let judge = |node_port: u16| {
        let container = "{name: c, PROBE, ports: [{containerPort: 80, hostPort: 8080}], \
                         readinessProbe: {tcpSocket: {host: 127.0.0.1, port: 80}}}";
        let context = "{sysctls: [{name: net.core.somaxconn, value: '77'}], \
                       appArmorProfile: {type: Unconfined}}";
        let spec =
            format!("hostNetwork: false, securityContext: {context}, containers: [{container}]");
        let pod = manifest(host, &spec).replace("{name: p}", "{name: p, labels: {app: p}}");
        let ports = format!("[{{port: 80, nodePort: {node_port}}}]");
        let service = format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: s}}, \
             spec: {{type: NodePort, selector: {{app: p}}, ports: {ports}}}}}"
        );
        host.podrun(format!("{RESTRICTED} --dry-run play -")).input(format!("{pod}---\n{service}"))
    };
    for node_port in [30000, 32767] {
        judge(node_port).ok();
    }
    for node_port in [29999, 32768] {
        judge(node_port).fails(254, &["nodePort"]);
    }
}

fn a_sibling_s_pid_namespace_needs_no_allowing(host: &Host) {
    let cri = Cri::start(host, RESTRICTED);
    let pod = cri.sandbox("p").unwrap();
    let sibling = container_with("a", "ready", in_pid_namespace(NamespaceMode::Container));
    let mut context = in_pid_namespace(NamespaceMode::Target);
    context.namespace_options.as_mut().unwrap().target_id = cri.run(&pod, sibling);
    let joiner = container_with("b", "cat /proc/1/cmdline", context);
    assert!(output(host, &cri, &pod, joiner).unwrap().contains("ready"));
    cri.finish();
}

fn an_exec_a_probe_and_a_hook_run_as_the_policy_s_user(host: &Host) {
    let steps = "id status CapEff status NoNewPrivs status Seccomp";
    let action = |name: &str| {
        let script = format!(
            "/probe {steps} >/dev/shm/new-{name}; busybox mv /dev/shm/new-{name} /dev/shm/{name}"
        );
        format!("{{exec: {{command: [/bin/sh, -c, '{script}']}}}}")
    };
    let fields =
        format!("startupProbe: {}, lifecycle: {{postStart: {}}}", action("probe"), action("hook"));
    let mut pod = play(host, "ready", &fields, "").arg("--run-as-user=default=7").spawn();
    pod.expect("ready");
    for steps in [
        steps,
        "wait-for /dev/shm/probe cat /dev/shm/probe",
        "wait-for /dev/shm/hook cat /dev/shm/hook",
    ] {
        assert_eq!(flat(enter(host, "p", steps)), "7:7 7 0000000000000000 1 2", "{steps}");
    }
    pod.stop().ok();
}
