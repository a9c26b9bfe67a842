//! Each rule of the host policy.

use podrun_integration::{Host, Test, tests};

use crate::support::{bind, enter, example, flat, manifest, play, start};

pub(super) fn tests() -> Vec<Test> {
    tests![
        a_path_is_judged_as_opened_and_by_whole_components,
        a_swap_after_the_check_gains_nothing,
        what_would_get_round_the_paths_needs_allowing,
        the_shared_host_example_sets_the_user_the_registry_and_a_mount,
    ]
}

const PATHS: &str =
    "--host-path-prefixes-allowed=/scratch/a --host-paths-allowed=/scratch/one,/var/run/x";

fn a_path_is_judged_as_opened_and_by_whole_components(host: &Host) {
    ["a/in", "ab", "one/in", "secret", "/run/x"].iter().for_each(|it| drop(host.dir(it)));
    host.symlink("a/link", "/scratch/secret");
    host.symlink("way-in", "/scratch/a/in");
    let mount =
        |source: &str| host.probe(format!("{PATHS} {}", bind(&host.path(source), "/d", "")), "");
    ["a", "a/in", "one", "way-in", "/run/x", "/var/run/x"]
        .iter()
        .for_each(|source| drop(mount(source).ok()));
    for source in ["ab", "one/in", "a/../secret", "a/link", "/"] {
        mount(source).fails(254, &["host policy", "--host-paths-allowed"]);
    }
    for path in ["/scratch/new", "/scratch/a/link/new"] {
        let volume = format!("volumes: [{{name: v, hostPath: {{path: {path}}}}}]");
        play(host, "", "volumeMounts: [{name: v, mountPath: /v}]", &volume)
            .words(PATHS)
            .fails(254, &["host policy"]);
        assert!(!host.exists(path));
    }
}

fn a_swap_after_the_check_gains_nothing(host: &Host) {
    let (file, secret) = (host.file("a/file", "allowed"), host.file("secret", "secret"));
    let (pod, id) = start(host, &format!("{PATHS} {}", bind(&file, "/f", "")), "ready");
    host.symlink(&file, &secret);
    pod.expect_stderr("host policy");
    assert_eq!(enter(host, &id, "cat /f"), "allowed");
    pod.stop().ok();

    let is_done = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..200_000).find(|_| {
                (
                    host.file(&file, "allowed"),
                    host.symlink(&file, &secret),
                    is_done.load(std::sync::atomic::Ordering::Relaxed),
                )
                    .2
            })
        });
        let seen: Vec<_> = (0..20)
            .map(|_| {
                host.probe(format!("{PATHS} {}", bind(&file, "/f", ",follow=false")), "cat /f")
                    .run()
                    .stdout
            })
            .collect();
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        assert!(!seen.contains(&"secret".to_owned()));
    });
}

fn what_would_get_round_the_paths_needs_allowing(host: &Host) {
    let image = host.image();
    for flags in [
        "--privileged",
        "--fly",
        "--caps-retain=CAP_SYS_ADMIN",
        "--insecure-options=capabilities",
        "--insecure-options=paths",
    ] {
        let run =
            |policy: &str| host.podrun(format!("{policy} run --rm --net=host {image} {flags}"));
        run(PATHS).fails(254, &["--allow-privileged"]);
        run("--allow-privileged=false").fails(254, &["host policy"]);
        run(&format!("{PATHS} --allow-privileged")).ok();
    }
    play(host, "", "", "hostPID: true").words(PATHS).fails(254, &["PID namespace"]);
    play(host, "", "", "").words(PATHS).ok();
}

fn the_shared_host_example_sets_the_user_the_registry_and_a_mount(host: &Host) {
    host.file("/srv/shared/f", "automatic\n");
    host.import_archive(host.default_archive(), "registry.example.com/a:1");
    let run = |image: &str| {
        let container = format!(
            "name: c, image: '{image}', securityContext: {{runAsUser: 0}}, args: [id, cat, /srv/shared/f, status, NoNewPrivs]"
        );
        let pod = manifest(host, &format!("restartPolicy: Never, containers: [{{{container}}}]"));
        host.podrun("play -n maps - --config").arg(example("shared-host.toml")).input(pod)
    };
    assert_eq!(
        flat(run("registry.example.com/a:1").fails(0, &["runs as 2002"]).stdout),
        "2002:2002 2002 automatic 1"
    );
    for image in [host.image(), "registry.example.com.evil.test/a:1"] {
        run(image).fails(254, &["host policy", "registry.example.com"]);
    }
    host.import(&podrun_integration::oci::Image::probe().cmd(&["id"]), "other");
    let id = host.podrun("fetch --full --pull-policy=never other").ok();
    host.podrun(format!("--enforced-docker-registry=registry.example.com run --net=none {id}"))
        .fails(254, &["host policy"]);
}
