//! Bundles, under other runtimes.

use podrun_integration::{Cmd, Host, Test, tests};

use crate::support::bind;

pub(super) fn tests() -> Vec<Test> {
    tests![crun_gives_the_same_output, runc_gives_the_same_output, a_bundle_overwrites_nothing,]
}

fn same_output_under(host: &Host, runtime: &str) {
    let runtime = host.require(runtime);
    host.file("data/f", "volume\n");
    let flags = format!(
        "{} --volume e,kind=empty --mount volume=e,target=/e --hostname=h --set-env=A=b",
        bind("/scratch/data", "/d", ",readOnly=true")
    );
    let steps = "cat /d/f try write /d/g x stat /e id env A hostname status CapBnd status Seccomp try unshare-user \
                 mount-flags /sys cat /proc/keys cat /etc/hosts";
    let line = format!(
        "--net=none {flags} {} --user=app --group=extra --working-dir=/tmp -- {steps}",
        host.image()
    );
    let expected = host.podrun(format!("run --rm {line}")).ok();
    host.podrun(format!("bundle /scratch/made {line}")).ok();
    host.podrun("image rm").arg(host.image()).ok();
    host.sh("mv made moved");
    // crun leaves its group in some hierarchies of a hybrid host.
    host.allow_cgroup("/peer");
    assert_eq!(Cmd::new(runtime).words("run --bundle /scratch/moved peer").ok(), expected);
}

fn crun_gives_the_same_output(host: &Host) {
    same_output_under(host, "crun");
}

fn runc_gives_the_same_output(host: &Host) {
    same_output_under(host, "runc");
}

fn a_bundle_overwrites_nothing(host: &Host) {
    host.file("taken/file", "mine");
    host.podrun(format!("bundle /scratch/taken --net=host {}", host.image()))
        .fails(254, &["not empty"]);
    assert_eq!(host.names("taken"), ["file"]);
}
