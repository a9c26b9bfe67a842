//! Finding out what went wrong in a pod, and what a pod finds around itself.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use podrun_integration::cri::{Cri, container};
use podrun_integration::oci::{Image, Layer};
use podrun_integration::{Host, Test, tests, wait_until};
use serde_json::json;

use super::manifests::{object, once, pod, ready, write};
use crate::support::{enter, flat, start, status};

pub(super) fn tests() -> Vec<Test> {
    tests![
        cp_copies_trees_both_ways_for_the_app_s_user.on_disk(),
        no_link_or_device_in_the_container_redirects_cp,
        inspect_hides_secrets_also_after_the_end,
        debug_sees_the_app_and_leaves_the_pod_as_it_was.on_disk(),
        debug_is_no_container_of_the_kubelet_s,
        a_termination_message_comes_from_its_file_or_the_log,
        a_probe_follows_redirects_on_its_own_host,
        a_pod_gets_no_resolver_that_it_cannot_reach,
        a_limit_comes_with_every_controller_that_a_jvm_needs,
        a_privileged_app_finds_those_controllers_among_the_host_s,
    ]
}

fn cp_copies_trees_both_ways_for_the_app_s_user(host: &Host) {
    host.file("site/a/page", "text");
    host.symlink("site/link", "a/page");
    host.sh("chmod 4750 site/a/page");
    for flags in ["", "--private-users"] {
        let volume = "--volume v,kind=empty --mount volume=v,target=/v";
        let run = format!(
            "run --detach --net=none {flags} {volume} --pod-name=p {} --user=7:8 -- ready",
            host.image()
        );
        host.podrun(run).ok();
        host.podrun("cp /scratch/site p:/v").ok();
        host.podrun("cp /scratch/site/. p:/srv").ok();
        assert_eq!(
            flat(enter(host, "p", "stat /v/site/a/page cat /srv/link")),
            "RegularFile 0750 7:8 text"
        );
        host.podrun("cp p:/v/site/link /scratch/followed").ok();
        host.podrun("cp p:/v/site /scratch/back").ok();
        assert_eq!(
            host.sh("cat followed; readlink back/link; stat -c %u back/a/page; rm -r back"),
            "texta/page\n0\n"
        );
        host.podrun("cp p:/absent /scratch").fails(254, &["/absent in the container"]);
        host.podrun("stop p").ok();
        host.podrun("cp p:/srv /scratch").fails(254, &["not running"]);
    }
}

fn no_link_or_device_in_the_container_redirects_cp(host: &Host) {
    host.file("private/secret", "host");
    host.file("new", "new");
    let steps = "mkdir /d symlink /d/dir /scratch/private symlink /d/up ../../../scratch/private/secret \
        symlink /d/magic /proc/1/root/scratch/private/secret mknod /d/device 1 5 ready";
    let (pod, id) = start(host, "--pid=host", steps);
    for path in ["/d/dir/secret", "/d/up", "/d/magic", "/d/device", "/proc/1/environ"] {
        host.podrun(format!("cp {id}:{path} /scratch/stolen")).fails(254, &[path]);
    }
    host.podrun(format!("cp {id}:/d /scratch/out")).fails(0, &["\"device\" is left out"]);
    host.podrun(format!("cp /scratch/new {id}:/d/dir/secret")).fails(254, &["/d/dir/secret"]);
    for path in ["/d/up", "/d/magic", "/d/device"] {
        host.podrun(format!("cp /scratch/new {id}:{path}")).ok();
        assert_eq!(enter(host, &id, &format!("cat {path}")), "new");
    }
    // The links of the first copy are now on the host, and the second must not go through them.
    enter(host, &id, "rm /d/dir mkdir /d/dir write /d/dir/secret pod");
    host.podrun(format!("cp {id}:/d/. /scratch/out"))
        .fails(254, &["a file or a link of that name"]);
    assert_eq!(host.read("private/secret"), "host");
    assert!(!host.exists("stolen"));
    pod.stop().ok();
}

fn inspect_hides_secrets_also_after_the_end(host: &Host) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "hunter2"}});
    let mut spec = pod(host, "echo $(URL) echo $(PLAIN) ready");
    spec["containers"][0]["env"] = json!([
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        {"name": "URL", "value": "db://$(KEY)"},
        {"name": "PLAIN", "value": "shown"},
    ]);
    host.podrun("play --detach")
        .arg(write(host, "p.yaml", &[secret, object("Pod", "p", spec)]))
        .ok();
    for _ in 0..2 {
        let shown = host.podrun("inspect p").json();
        assert!(!shown.to_string().contains("hunter2"), "{shown}");
        let args = &shown["apps"][0]["spec"]["process"]["args"];
        assert_eq!(*args, json!(["/probe", "echo", "$(URL)", "echo", "shown", "ready"]));
        host.podrun("stop p").ok();
    }
}

fn debug_sees_the_app_and_leaves_the_pod_as_it_was(host: &Host) {
    host.import(&Image::probe().layer(Layer::new().file("tool", "tool\n")), "tools");
    for flags in ["", "--private-users"] {
        let (pod, id) = start(host, flags, "write /own app listen 80 served ready");
        let debug = |steps: &str| host.podrun(format!("debug --image=tools {id} -- {steps}"));
        let output =
            debug("/probe cat /tool connect 127.0.0.1:80 copy-input cat /proc/1/root/own exit 5")
                .input("in ");
        assert_eq!(output.fails(5, &[]).stdout, "tool\nserved\nin app");
        debug("/absent").fails(127, &["/absent"]);
        let mut abandoned = debug("/probe ready").spawn();
        abandoned.expect("ready");
        assert_eq!(enter(host, &id, "cat /own"), "app");
        abandoned.kill();
        wait_until("its removal", || status(host, &id)["app_names"] == json!(["probe"]));

        let mut last = debug("/probe ready").spawn();
        last.expect("ready");
        pod.stop().ok();
        assert_ne!(last.wait().status, 0);
        assert_eq!(status(host, &id)["app_names"], json!(["probe"]));
    }
}

fn debug_is_no_container_of_the_kubelet_s(host: &Host) {
    let cri = Cri::start(host, "");
    let sandbox = cri.sandbox("p").unwrap();
    cri.run(&sandbox, container("c", "ready"));
    let id = host.pods()[0]["uuid"].as_str().unwrap().to_owned();
    let mut debug =
        host.podrun(format!("debug --image={} {id} -- /probe ready", host.image())).spawn();
    debug.expect("ready");
    assert_eq!(cri.exited(&cri.run(&sandbox, container("other", "exit 4"))).exit_code, 4);
    host.podrun(format!("restart {id}")).fails(254, &["kubelet's pod"]);
    debug.stop().ok();
    cri.finish();
}

fn a_termination_message_comes_from_its_file_or_the_log(host: &Host) {
    for (steps, fields, expected) in [
        ("write /dev/termination-log \u{1b}own exit 1", json!({}), json!("\u{1b}own")),
        ("write /why mine", json!({"terminationMessagePath": "/why"}), json!("mine")),
        (
            "echo last exit 1",
            json!({"terminationMessagePolicy": "FallbackToLogsOnError"}),
            json!("last"),
        ),
        ("echo last", json!({"terminationMessagePolicy": "FallbackToLogsOnError"}), json!(null)),
    ] {
        let mut spec = once(host, steps);
        let container = spec["containers"][0].as_object_mut().unwrap();
        container.extend(fields.as_object().unwrap().clone());
        container.insert(
            "securityContext".into(),
            json!({"runAsUser": 7, "readOnlyRootFilesystem": true}),
        );
        host.podrun("play").arg(write(host, "p.yaml", &[object("Pod", "p", spec)])).run();
        assert_eq!(status(host, "p")["apps"][0]["message"], expected, "{steps}");
        assert!(!host.podrun("status p").ok().contains('\u{1b}'));
    }
}

fn a_probe_follows_redirects_on_its_own_host(host: &Host) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten().take(1000) {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let answer = match request.first().and_then(|line| line.split(' ').nth(1)) {
                Some("/away") => "302 Found\r\nLocation: http://elsewhere.invalid/",
                Some("/to-good") => "301 Moved\r\nLocation: good",
                Some("/to-bad") => "302 Found\r\nLocation: /bad",
                Some("/loop") => "307 Again\r\nLocation: /loop",
                Some("/good") => "200 OK",
                _ => "500 Broken",
            };
            let _ = write!(
                client,
                "HTTP/1.1 {answer}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            );
        }
    });
    for (path, failure) in
        [("/away", ""), ("/to-good", ""), ("/to-bad", "/bad: 500"), ("/loop", "10 redirects")]
    {
        let mut spec = pod(host, "ready");
        let request = json!({"host": "127.0.0.1", "port": port, "path": path});
        spec["containers"][0]["readinessProbe"] = json!({"httpGet": request, "timeoutSeconds": 30});
        host.podrun("play --detach").arg(write(host, "p.yaml", &[object("Pod", "p", spec)])).ok();
        if failure.is_empty() {
            ready(host, "p", |_| true);
        } else {
            wait_until(failure, || host.podrun("logs --runtime p").ok().contains(failure));
        }
        host.podrun("stop p").ok();
    }
}

fn a_pod_gets_no_resolver_that_it_cannot_reach(host: &Host) {
    let text = "search lan\nnameserver 127.0.0.1\nnameserver 192.0.2.53\n";
    host.file("/etc/resolv.conf", text);
    assert_eq!(host.probe("--net=host", "cat /etc/resolv.conf").ok(), text);
    assert_eq!(
        host.probe("--net=default", "cat /etc/resolv.conf").ok(),
        "search lan\nnameserver 192.0.2.53\n"
    );
}

fn a_limit_comes_with_every_controller_that_a_jvm_needs(host: &Host) {
    let (steps, expected) = if host.has_cgroup_v2() {
        ("cat /sys/fs/cgroup/memory.max open /sys/fs/cgroup/cpu.max", "67108864\n")
    } else {
        (
            "cat /sys/fs/cgroup/memory/memory.limit_in_bytes open /sys/fs/cgroup/cpu/cpu.cfs_quota_us \
             open /sys/fs/cgroup/cpuacct/cpuacct.usage open /sys/fs/cgroup/cpuset/cpuset.cpus",
            "67108864\n",
        )
    };
    let run = format!("run --rm --net=none {} --memory=64Mi -- {steps}", host.image());
    assert_eq!(host.podrun(run).ok(), expected);
}

/// As a JVM does, it looks for its group in each hierarchy by what `/proc` says.
fn a_privileged_app_finds_those_controllers_among_the_host_s(host: &Host) {
    let run = format!("run --rm --net=none --privileged {} --memory=64Mi", host.image());
    let mut pod = host.podrun(run).words("-- ready").spawn();
    pod.expect("ready");
    let id = host.pods()[0]["uuid"].as_str().unwrap().to_owned();
    let pid = status(host, &id)["apps"][0]["pid"].as_i64().unwrap();
    let groups = host.read(format!("/proc/{pid}/cgroup"));
    let file = |hierarchy: &str, name: &str| {
        let group = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|it| it == hierarchy).then_some(path)
        });
        host.read(format!("/proc/{pid}/root/sys/fs/cgroup/{hierarchy}{}/{name}", group.unwrap()))
    };
    if host.has_cgroup_v2() {
        assert_eq!(file("", "memory.max"), "67108864\n");
        assert_eq!(file("", "cpu.max"), "max 100000\n");
    } else {
        assert_eq!(file("memory", "memory.limit_in_bytes"), "67108864\n");
        assert_ne!(file("cpu", "cpu.cfs_quota_us"), "");
        assert_ne!(file("cpuacct", "cpuacct.usage"), "");
        assert_ne!(file("cpuset", "cpuset.cpus"), "");
    }
    pod.stop().ok();
}
