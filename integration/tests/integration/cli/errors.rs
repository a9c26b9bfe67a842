//! Bad input: one message with the cure, status 254, and no change to the host.

use podrun_integration::{Cmd, Host, Test, paths, tests};

use crate::support::bind;

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_mistake_is_named_and_changes_nothing,
        without_root_only_a_dry_run_works,
        every_help_has_an_example.rootless(),
        settings_come_from_the_file_unless_a_flag_replaces_them,
    ]
}

fn a_mistake_is_named_and_changes_nothing(host: &Host) {
    let mistakes: [(&str, &[&str]); 9] = [
        ("--volume d,kind=host,sorce=/x i", &["--volume", "sorce", "did you mean source?"]),
        ("--mount volume=d,target=/d i", &["--mount", "no volume is named d", "add --volume"]),
        (&bind("/scratch/absent", "/d", " i"), &["--volume", "/scratch/absent", "create it"]),
        ("--net host i", &["--net=host"]),
        ("--privilegd i", &["did you mean --privileged?"]),
        ("--exec /x i", &["must follow an image"]),
        ("--pull-policy=never --net=none i", &["docker.io/library/i:latest", "not stored"]),
        ("--private-users i", &["--private-users", "help:"]),
        ("--net=absent i", &["no network \"absent\"", "net.d"]),
    ];
    for (words, phrases) in mistakes {
        let output = host.podrun(format!("run {words}")).fails(254, phrases);
        assert_eq!((output.stderr.matches("error:").count(), &*output.stdout), (1, ""), "{words}");
        assert_eq!(host.names("/var/lib"), [""; 0], "{words}");
    }
    host.podrun("lsit").fails(254, &["did you mean `podrun list`?"]);
}

fn without_root_only_a_dry_run_works(host: &Host) {
    let podrun = host.path("podrun");
    std::fs::copy(paths::programs().join("podrun"), &podrun).unwrap();
    let flags = format!("{} {}", bind("/scratch/absent", "/d", ",readOnly=true"), host.image());
    let run = |words: &str| Cmd::new(&podrun).words(words).words(&flags).unprivileged();
    run("run").fails(254, &["root", "sudo"]);
    let table = run("--dry-run").fails(0, &["warning:", "/scratch/absent"]).stdout;
    assert!(table.contains("/scratch/absent") && table.contains("/d"), "{table}");
    let mount = &run("--dry-run=json").json()["apps"][0]["mounts"][0];
    assert_eq!((&mount["target"], &mount["readOnly"]), (&"/d".into(), &true.into()));
}

fn every_help_has_an_example(host: &Host) {
    let commands = |parent: &str| -> Vec<String> {
        let help = host.podrun(format!("{parent} --help")).ok();
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next());
        names.filter(|name| *name != "help").map(|name| format!("{parent} {name}")).collect()
    };
    let all = [commands(""), commands("image")].concat();
    assert!(all.len() > 24, "{all:?}");
    for command in all {
        assert!(host.podrun(format!("{command} --help")).ok().contains("Example"), "{command}");
    }
    assert!(Cmd::line("podrun-cri --help").ok().contains("Example"));
}

fn settings_come_from_the_file_unless_a_flag_replaces_them(host: &Host) {
    let import = |flags: &str| {
        host.podrun(format!("{flags} image import --name p")).arg(host.default_archive())
    };
    host.file("/etc/podrun/config.toml", "dir = \"/scratch/file\"\n");
    import("").ok();
    import("").env("PODRUN_DIR", "/scratch/variable").ok();
    import("--dir=/scratch/flag").env("PODRUN_DIR", "/scratch/unused").ok();
    import("").arg("--dir=/scratch/last").ok();
    assert_eq!(host.names(""), ["file", "flag", "last", "variable"]);
    host.file("/etc/podrun/config.toml", "\ndri = \"/x\"\n");
    import("").fails(254, &["config.toml:2", "dir"]);
}
