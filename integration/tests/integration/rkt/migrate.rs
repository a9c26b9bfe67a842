//! `podrun migrate`.

use podrun_integration::{Cmd, Host, Test, tests};

use super::hyperkube;

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_wrapper_unit_becomes_one_that_gives_the_same_pod,
        drop_ins_are_applied_and_rkt_s_commands_keep_their_words,
    ]
}

fn a_wrapper_unit_becomes_one_that_gives_the_same_pod(host: &Host) {
    let unit = hyperkube::old_unit(host);
    let native = host
        .podrun("migrate")
        .arg(host.file("k.service", &unit))
        .fails(0, &["~/.kube/config"])
        .stdout;
    assert!(
        !native.contains("RKT_OPTS")
            && native.contains("${MASTER}")
            && native.contains("Restart=always"),
        "{native}"
    );
    let command = native.replace("\\\n", "");
    let command =
        command.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/bin/podrun ")).unwrap();
    let args = "--kubeconfig=~/.kube/config --api-servers=https://${MASTER}:6443 --node-labels=role=${ROLE},disk=ssd";
    let wrapper = Cmd::new("kubelet-wrapper")
        .env("KUBELET_VERSION", "v1.3.6_coreos.0")
        .env("RKT_OPTS", hyperkube::options(&unit));
    let old = wrapper.env("RKT_GLOBAL_ARGS", "--dry-run=json").words(args).json();
    assert_eq!(host.podrun("--dry-run=json").words(command).json(), old);

    let untidy = format!("\u{feff}{}", unit.replace('\n', " \r\n"));
    assert_eq!(host.podrun("migrate").arg(host.file("k.service", untidy)).ok(), native);
}

fn drop_ins_are_applied_and_rkt_s_commands_keep_their_words(host: &Host) {
    host.file(
        "/etc/systemd/system/a.service",
        "[Service]\nExecStartPre=-/usr/bin/rkt rm --uuid-file=/run/a\nExecStart=/bin/false\n",
    );
    host.file(
        "/etc/systemd/system/a.service.d/1.conf",
        "[Service]\nExecStart=\nExecStart=/usr/bin/rkt run ${IMAGE} -- 'a b'\n",
    );
    let native = host.podrun("migrate a").ok();
    assert!(native.ends_with("ExecStartPre=-/usr/bin/podrun rm --uuid-file=/run/a\nExecStart=/usr/bin/podrun run ${IMAGE} -- \"a b\"\n"), "{native}");
    host.podrun("migrate")
        .arg(host.file("b.service", "[Service]\nExecStart=/usr/bin/rkt run 'x\n"))
        .fails(254, &["b.service:2", "not closed"]);
}
