//! Containers' fields, with Kubernetes' meaning: group 9 of the known faults, and the rest.

use podrun_integration::oci::Image;
use podrun_integration::{Cmd, Host, Test, paths, tests};

use crate::support::{flat, manifest, play};

pub(super) fn tests() -> Vec<Test> {
    tests![
        references_expand_only_what_came_before,
        command_and_args_replace_their_parts_of_the_image,
        variables_come_from_fields_resources_and_objects,
        the_security_context_is_applied,
        limits_bite_and_the_class_sets_the_oom_score,
        namespaces_are_the_host_s_or_shared_as_asked,
        hosts_and_resolvers_are_as_asked,
        a_pull_uses_the_pod_s_secret_and_policy,
    ]
}

fn references_expand_only_what_came_before(host: &Host) {
    let env = "env: [{name: A, value: '1'}, {name: B, value: '$(A)$(C)'}, {name: C, value: '3'}]";
    assert_eq!(
        flat(play(host, "env B args $(A) $$(A) $(NOPE)", env, "").ok()),
        "1$(C) 1 $(A) $(NOPE)"
    );
}

fn command_and_args_replace_their_parts_of_the_image(host: &Host) {
    host.import(&Image::probe().entrypoint(&["echo", "entry"]).cmd(&["cmd"]), "e:1");
    for (fields, expected) in [
        ("", "entry cmd"),
        ("args: [a]", "entry a"),
        ("command: [echo, c]", "c"),
        ("command: [echo, c], args: [a]", "c a"),
    ] {
        let spec =
            format!("restartPolicy: Never, containers: [{{name: c, image: 'e:1', {fields}}}]");
        assert_eq!(flat(host.podrun("play -").input(manifest(host, &spec)).ok()), expected);
    }
}

fn variables_come_from_fields_resources_and_objects(host: &Host) {
    let container = "resources: {limits: {memory: 64Mi}}, envFrom: [{prefix: P_, configMapRef: {name: m}}], env: [
        {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
        {name: M, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}},
        {name: S, valueFrom: {secretKeyRef: {name: s, key: k}}},
        {name: O, valueFrom: {configMapKeyRef: {name: absent, key: k, optional: true}}}]";
    let objects = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {K: v}}\n---\n\
                   {apiVersion: v1, kind: Secret, metadata: {name: s}, data: {k: aHVudGVyMg==}}";
    let run = || play(host, "env POD env M env S env P_K env O env HOSTNAME", container, "");
    assert!(
        flat(run().arg(host.file("objects.yaml", objects)).ok())
            .starts_with("p 64 hunter2 v <unset> ")
    );
    host.sh("! grep -r hunter2 /var/lib/podrun/pods --exclude='*.log'");
    run().fails(254, &["Secret", "default/s"]);
    run().arg("--dry-run").fails(0, &["warning", "default/s"]);
}

fn the_security_context_is_applied(host: &Host) {
    for (container, pod, steps, expected) in [
        ("runAsUser: 1000", "supplementalGroups: [5], fsGroup: 6", "id", "1000:1000 5,6,1000,2000"),
        ("runAsGroup: 9", "runAsUser: 1000, supplementalGroupsPolicy: Strict", "id", "1000:9 9"),
        ("capabilities: {drop: [ALL], add: [NET_ADMIN]}", "", "status CapEff", "0000000000001000"),
        (
            "allowPrivilegeEscalation: false, readOnlyRootFilesystem: true",
            "",
            "status NoNewPrivs try mkdir /x",
            "1 EROFS",
        ),
        (
            "seccompProfile: {type: Unconfined}",
            "seccompProfile: {type: RuntimeDefault}",
            "status Seccomp",
            "0",
        ),
        ("", "seccompProfile: {type: Localhost, localhostProfile: p.json}", "try mkdir /x", "EDOM"),
        ("privileged: true", "", "mount-flags /sys status Seccomp", "rw 0"),
    ] {
        let rules =
            r#"[{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 33}]"#;
        host.file(
            "/var/lib/kubelet/seccomp/p.json",
            format!(r#"{{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": {rules}}}"#),
        );
        let run = play(
            host,
            steps,
            &format!("securityContext: {{{container}}}"),
            &format!("securityContext: {{{pod}}}"),
        );
        assert_eq!(flat(run.ok()), expected, "{container} {pod}");
    }
    play(host, "", "securityContext: {runAsNonRoot: true}", "").fails(254, &["runAsNonRoot"]);
    play(host, "", "", "securityContext: {sysctls: [{name: kernel.panic, value: '1'}]}")
        .fails(254, &["kernel.panic"]);
}

fn limits_bite_and_the_class_sets_the_oom_score(host: &Host) {
    assert_eq!(play(host, "cat /proc/self/oom_score_adj", "", "").ok(), "1000\n");
    play(host, "allocate 64", "resources: {limits: {memory: 32Mi}, requests: {cpu: 100m}}", "")
        .fails(137, &["out of memory"]);
}

fn namespaces_are_the_host_s_or_shared_as_asked(host: &Host) {
    for (field, kind) in [("hostPID", "pid"), ("hostIPC", "ipc")] {
        let steps = format!("readlink /proc/self/ns/{kind}");
        let own = Cmd::new(paths::probe()).words(&steps).ok();
        assert!(
            play(host, &steps, "", &format!("{field}: true")).ok() == own
                && play(host, &steps, "", "").ok() != own
        );
    }
    assert_eq!(
        play(host, "cat /proc/1/comm try ls /proc/1/root", "", "shareProcessNamespace: true").ok(),
        "pause\nEACCES\n"
    );
}

fn hosts_and_resolvers_are_as_asked(host: &Host) {
    host.file("/etc/resolv.conf", "nameserver 10.0.0.1\n");
    let resolver = |pod: &str| flat(play(host, "cat /etc/resolv.conf", "", pod).ok());
    assert_eq!(
        resolver("dnsPolicy: Default, dnsConfig: {options: [{name: ndots, value: '2'}]}"),
        "nameserver 10.0.0.1 options ndots:2"
    );
    assert_eq!(
        resolver("dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.2], searches: [a.b]}"),
        "search a.b nameserver 10.0.0.2"
    );
    assert!(
        play(host, "cat /etc/hosts", "", "hostAliases: [{ip: 10.0.0.3, hostnames: [a, b]}]")
            .ok()
            .ends_with("10.0.0.3\ta\tb\n")
    );
}

fn a_pull_uses_the_pod_s_secret_and_policy(host: &Host) {
    use crate::image::servers::{Response, Server};
    let server = Server::registry(&Image::probe(), |request, sound| {
        match request.headers.get("authorization") {
            Some(given) if given == "Basic bWU6cHc=" => sound,
            _ => Response::new(401, "WWW-Authenticate: Basic realm=\"r\"", ""),
        }
    });
    let config = serde_json::json!({"auths": {&server.address: {"auth": "bWU6cHc="}}});
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, type: kubernetes.io/dockerconfigjson, metadata: {{name: s}}, stringData: {{.dockerconfigjson: '{config}'}}}}"
    );
    let run = |policy: &str, secrets: &str| {
        let container =
            format!("name: c, image: '{}/a:1', imagePullPolicy: {policy}", server.address);
        let pod = manifest(
            host,
            &format!(
                "restartPolicy: Never, imagePullSecrets: [{secrets}], containers: [{{{container}}}]"
            ),
        );
        host.podrun("--insecure-options=http play -").input(format!("{pod}---\n{secret}"))
    };
    run("Never", "{name: s}").fails(254, &["not stored"]);
    run("IfNotPresent", "{name: s}").ok();
    run("IfNotPresent", "").ok();
    run("Always", "").fails(254, &["401"]);
}
