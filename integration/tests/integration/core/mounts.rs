//! What is mounted, and where: group 3 of the known faults.

use std::io::Write;
use std::os::unix::net::UnixListener;

use podrun_integration::oci::{Image, Layer};
use podrun_integration::{Host, Test, mounts, tests};

use crate::support::{bind, flat, play, status};

pub(super) fn tests() -> Vec<Test> {
    tests![
        directories_files_and_sockets_are_mounted,
        an_empty_volume_has_its_mode_and_owner,
        parents_go_first_in_either_order,
        the_mount_table_lists_parents_first,
        read_only_covers_submounts_unless_kubernetes_says_otherwise,
        recursive_false_leaves_submounts_out,
        a_target_is_resolved_inside_the_image,
        a_link_in_a_volume_leads_no_mount_point_onto_the_host,
        only_an_untyped_host_path_is_made,
        each_host_path_type_is_checked,
        a_file_goes_only_on_a_file,
        a_thousand_binds_start_under_the_usual_descriptor_limit,
    ]
}

fn directories_files_and_sockets_are_mounted(host: &Host) {
    let listener = UnixListener::bind(host.path("socket")).unwrap();
    let server = std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"s\n"));
    host.file("dir/a", "d\n");
    let flags = [
        bind("/scratch/dir", "/new/dir", ""),
        bind(&host.file("file", "f\n"), "~/.kube/config", ",readOnly=true"),
        bind("/scratch/socket", "/socket", ""),
    ];
    let steps = "cat /new/dir/a cat /~/.kube/config connect-unix /socket \
                 write /new/dir/b x try write /~/.kube/config x";
    assert_eq!(flat(host.probe(flags.join(" "), steps).ok()), "d f s EROFS");
    assert_eq!(host.read("dir/b"), "x");
    server.join().unwrap().unwrap();
}

fn an_empty_volume_has_its_mode_and_owner(host: &Host) {
    let flags = "--volume e,kind=empty,mode=0750,uid=7,gid=8 --mount volume=e,target=/e";
    for level in ["", "--fly"] {
        assert_eq!(host.probe(format!("{level} {flags}"), "stat /e").ok(), "Directory 0750 7:8\n");
    }
}

fn parents_go_first_in_either_order(host: &Host) {
    host.file("outer/a", "outer ");
    host.file("inner/b", "inner");
    let (outer, inner) =
        (bind("/scratch/outer", "/data", ""), bind("/scratch/inner", "/data/sub", ""));
    for flags in [format!("{outer} {inner}"), format!("{inner} {outer}")] {
        assert_eq!(host.probe(flags, "cat /data/a cat /data/sub/b").ok(), "outer inner");
    }
}

fn the_mount_table_lists_parents_first(host: &Host) {
    let flags = [bind("/scratch", "/data", ""), bind("/scratch", "/dev/extra", "")].join(" ");
    let table = mounts::parse(&host.probe(flags, "cat /proc/self/mountinfo").ok());
    let at = |target: &str| table.iter().position(|mount| mount.target == target).unwrap();
    assert!(at("/") < at("/data") && at("/dev") < at("/dev/extra"));
}

fn read_only_covers_submounts_unless_kubernetes_says_otherwise(host: &Host) {
    host.tmpfs("data/sub", "size=1m");
    let steps = "try write /d/top x try write /d/sub/x x";
    assert_eq!(
        flat(host.probe(bind("/scratch/data", "/d", ",readOnly=true"), steps).ok()),
        "EROFS EROFS"
    );
    for (more, expected) in [("", "EROFS ok"), (", recursiveReadOnly: Enabled", "EROFS EROFS")] {
        let mount = format!("volumeMounts: [{{name: d, mountPath: /d, readOnly: true{more}}}]");
        let volume = "volumes: [{name: d, hostPath: {path: /scratch/data}}]";
        assert_eq!(flat(play(host, steps, &mount, volume).ok()), expected);
    }
}

fn recursive_false_leaves_submounts_out(host: &Host) {
    host.file(host.tmpfs("data/sub", "size=1m") + "/x", "");
    assert_eq!(host.probe(bind("/scratch/data", "/d", ""), "ls /d/sub").ok(), "x\n");
    assert_eq!(host.probe(bind("/scratch/data", "/d", ",recursive=false"), "ls /d/sub").ok(), "\n");
}

fn a_target_is_resolved_inside_the_image(host: &Host) {
    let links = Layer::new()
        .symlink("var/run", "/run")
        .symlink("up", "../../../scratch/out")
        .symlink("top", "/");
    host.import(&Image::probe().layer(links), "links");
    let file = host.file("data/f", "here ");
    let flags = [bind("/scratch/data", "/var/run/x", ""), bind(&file, "/up", "")].join(" ");
    let run = |flags: &str| {
        host.podrun(format!("run --rm --net=none {flags} links -- cat /run/x/f cat /scratch/out"))
    };
    assert_eq!(run(&flags).ok(), "here here ");
    assert!(!host.exists("/run/x") && !host.exists("out"));
    run(&bind("/scratch/data", "/top", "")).fails(254, &["/top", "root"]);
}

fn a_link_in_a_volume_leads_no_mount_point_onto_the_host(host: &Host) {
    host.symlink("outer/link", host.dir("victim"));
    let flags = [bind("/scratch/outer", "/d", ""), bind(&host.dir("inner"), "/d/link/new", "")];
    assert_eq!(host.probe(flags.join(" "), "ls /scratch/victim").ok(), "new\n");
    assert_eq!(host.names("victim"), [""; 0]);
}

fn only_an_untyped_host_path_is_made(host: &Host) {
    host.probe(bind("/scratch/flag", "/d", ""), "")
        .fails(254, &["--volume", "/scratch/flag", "help:"]);
    assert!(host.pods().is_empty());
    let with = |fields: &str| {
        let volume = format!("volumes: [{{name: d, hostPath: {{{fields}}}}}]");
        play(host, "stat /d", "volumeMounts: [{name: d, mountPath: /d}]", &volume)
    };
    with("path: /scratch/typed, type: Directory")
        .fails(254, &["/scratch/typed", "DirectoryOrCreate"]);
    assert!(status(host, "p")["failure"].as_str().unwrap().contains("/scratch/typed"));
    assert!(!host.exists("flag") && !host.exists("typed"));
    assert_eq!(with("path: /scratch/un/typed").ok(), "Directory 0755 0:0\n");
}

fn each_host_path_type_is_checked(host: &Host) {
    let _socket = UnixListener::bind(host.path("Socket")).unwrap();
    host.sh("mkdir Directory; touch File; mknod CharDevice c 1 3; mknod BlockDevice b 7 0");
    let kinds = ["Directory", "File", "Socket", "CharDevice", "BlockDevice"];
    for (index, kind) in kinds.iter().enumerate() {
        let with = |path: &str| {
            let volume = format!(
                "volumes: [{{name: d, hostPath: {{path: /scratch/{path}, type: {kind}}}}}]"
            );
            play(host, "echo fine", "volumeMounts: [{name: d, mountPath: /d}]", &volume)
        };
        assert_eq!(with(kind).ok(), "fine\n");
        with(kinds[(index + 1) % kinds.len()]).fails(254, &["its type asks for"]);
    }
}

fn a_file_goes_only_on_a_file(host: &Host) {
    let with = |fields: &str| {
        let volume = format!("volumes: [{{name: d, hostPath: {{{fields}}}}}]");
        play(host, "stat /etc/passwd", "volumeMounts: [{name: d, mountPath: /etc/passwd}]", &volume)
    };
    assert_eq!(with("path: /scratch/new, type: FileOrCreate").ok(), "RegularFile 0644 0:0\n");
    assert_eq!(host.read("new"), "");
    with("path: /scratch/dir, type: DirectoryOrCreate")
        .fails(254, &["/scratch/dir, a directory", "/etc/passwd, a file"]);
    assert!(!host.exists("dir"));
    host.probe(bind("/scratch/new", "/etc", ""), "")
        .fails(254, &["/scratch/new, a file", "/etc, a directory"]);
}

fn a_thousand_binds_start_under_the_usual_descriptor_limit(host: &Host) {
    let flags: Vec<_> = (0..1000).map(|n| format!("--mount volume=d,target=/m/{n}")).collect();
    let flags = format!("--volume d,kind=host,source={} {}", host.file("f", "x"), flags.join(" "));
    let script = format!(
        "ulimit -Sn 1024; podrun run --rm --net=none {flags} {} -- cat /m/999 sh 'ulimit -n'",
        host.image()
    );
    assert_eq!(host.sh(script), "x1024\n");
}
