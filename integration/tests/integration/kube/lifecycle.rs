//! Order, restarts, probes and hooks.

use std::os::unix::net::UnixDatagram;

use podrun_integration::{Cmd, Host, Test, patience, tests, wait_for, wait_until};

use crate::image::servers::{Response, Server};
use crate::support::{flat, manifest, status, words};

pub(super) fn tests() -> Vec<Test> {
    tests![
        init_containers_and_sidecars_keep_their_order,
        a_failure_is_retried_at_once_and_then_after_a_back_off,
        a_failing_liveness_probe_restarts_the_container,
        systemd_hears_when_network_probes_pass,
        a_slow_probe_holds_nothing_up,
        hooks_run_and_the_grace_period_ends,
        several_pods_share_the_foreground,
        https_and_grpc_probes_pass_and_fail_with_their_servers,
    ]
}

/// A pod in which every container has the scratch directory at `/s`.
fn pod(host: &Host, spec: &str) -> Cmd {
    let spec = spec.replace("PROBE", "PROBE, volumeMounts: [{name: s, mountPath: /s}]");
    host.podrun("play -").input(manifest(
        host,
        &format!("volumes: [{{name: s, hostPath: {{path: /scratch}}}}], {spec}"),
    ))
}

fn app(host: &Host) -> serde_json::Value {
    host.pods().pop().map(|pod| pod["apps"][0].clone()).unwrap_or_default()
}

fn init_containers_and_sidecars_keep_their_order(host: &Host) {
    let spec = format!(
        "restartPolicy: Never, initContainers: [{{name: first, PROBE, args: {}}},
            {{name: side, PROBE, restartPolicy: Always, args: {}, startupProbe: {{periodSeconds: 1, failureThreshold: 60, exec: {{command: [/probe, open, /s/up]}}}}}}],
         containers: [{{name: app, PROBE, args: {}}}]",
        words("write /s/init x"), words("open /s/init block write /s/up x signal"), words("open /s/up echo done")
    );
    assert_eq!(flat(pod(host, &spec).ok()), "[app] done [side] SIGTERM");
    let failing = "restartPolicy: Never, initContainers: [{name: i, PROBE, args: [exit, '3']}], containers: [{name: a, PROBE, args: [echo, ran]}]";
    assert_eq!(pod(host, failing).fails(3, &[]).stdout, "");
}

fn a_failure_is_retried_at_once_and_then_after_a_back_off(host: &Host) {
    let running =
        pod(host, "restartPolicy: OnFailure, containers: [{name: c, PROBE, args: [exit, '2']}]")
            .spawn();
    running.expect_stderr("restarts in 10s");
    wait_until("the record", || app(host)["state"] == "waiting");
    assert!(
        host.podrun("status default/p")
            .ok()
            .contains("container-c=waiting ready=false restarts=1 last-exit=2 reason=Error")
    );
    pod(host, "containers: [{name: c, PROBE}]").fails(254, &["default/p is running already"]);
    running.stop().fails(2, &[]);
}

fn a_failing_liveness_probe_restarts_the_container(host: &Host) {
    host.file("alive", "");
    let probe = "livenessProbe: {periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 2, exec: {command: [/probe, open, /s/alive]}}";
    let mut running =
        pod(host, &format!("containers: [{{name: c, PROBE, args: [ready], {probe}}}]")).spawn();
    running.expect("ready");
    std::fs::remove_file(host.path("alive")).unwrap();
    running.expect("ready");
    let message = wait_for("the reason", || app(host)["message"].as_str().map(String::from));
    assert!(
        message.contains("liveness probe failed 2 times") && message.contains("No such file"),
        "{message}"
    );
    running.stop();
}

fn systemd_hears_when_network_probes_pass(host: &Host) {
    let socket = UnixDatagram::bind(host.path("notify")).unwrap();
    socket.set_read_timeout(Some(patience())).unwrap();
    let server = Server::start(|request| {
        Response::new(
            if request.repeats < 2 || request.headers["x-key"] != "v" { 500 } else { 204 },
            "",
            "",
        )
    });
    let port = server.address.split(':').nth(1).unwrap();
    let probes = format!(
        "ports: [{{name: own, containerPort: 81}}], startupProbe: {{periodSeconds: 1, failureThreshold: 60, tcpSocket: {{port: own}}}},
         readinessProbe: {{periodSeconds: 1, httpGet: {{port: {port}, path: /ready, httpHeaders: [{{name: X-Key, value: v}}]}}}}"
    );
    let spec =
        format!("containers: [{{name: c, PROBE, args: {}, {probes}}}]", words("listen 81 x ready"));
    let running = pod(host, &spec).env("NOTIFY_SOCKET", host.path("notify")).spawn();
    let mut message = [0; 64];
    let length = socket.recv(&mut message).unwrap();
    assert!(message[..length].starts_with(b"READY=1\n") && server.requests().len() >= 3);
    assert_eq!(status(host, "p")["ready"], true);
    running.stop().ok();
}

fn a_slow_probe_holds_nothing_up(host: &Host) {
    let probe = "readinessProbe: {timeoutSeconds: 900, exec: {command: [/probe, write, /s/begun, x, pause]}}";
    let running =
        pod(host, &format!("containers: [{{name: c, PROBE, args: [ready], {probe}}}]")).spawn();
    wait_until("the probe", || host.exists("begun"));
    assert_eq!(host.podrun("enter p /probe echo free").ok(), "free\n");
    running.stop().ok();
}

fn hooks_run_and_the_grace_period_ends(host: &Host) {
    let hooks = "lifecycle: {postStart: {exec: {command: [/probe, write, /s/started, x]}}, preStop: {exec: {command: [/probe, write, /s/stopping, x]}}}";
    let spec = format!(
        "terminationGracePeriodSeconds: 4, containers: [{{name: c, PROBE, {hooks}, args: {}}}]",
        words("wait-for /s/started ready open /s/stopping echo after pause")
    );
    let mut running = pod(host, &spec).spawn();
    running.expect("ready");
    assert_eq!(flat(running.stop().fails(137, &[]).stdout), "ready SIGTERM after");
}

fn several_pods_share_the_foreground(host: &Host) {
    let one = |name: &str, steps: &str| {
        let spec = format!(
            "restartPolicy: Never, containers: [{{name: c, PROBE, args: {}}}]",
            words(steps)
        );
        host.file(
            format!("pods/{name}.yaml"),
            manifest(host, &spec).replace("name: p}", &format!("name: {name}}}")),
        )
    };
    let _ = (one("a", "ready"), one("b", "exit 5"));
    let mut running = host.podrun("play /scratch/pods").spawn();
    running.expect("[a/c] ready");
    wait_until("the second", || host.pods().iter().any(|pod| pod["exit_code"] == 5));
    assert!(running.stop().fails(5, &[]).stdout.ends_with("[a/c] SIGTERM\n"));
}

fn https_and_grpc_probes_pass_and_fail_with_their_servers(host: &Host) {
    host.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -keyout key -out cert");
    let tls = Cmd::line(
        "openssl s_server -quiet -www -accept 8443 -key /scratch/key -cert /scratch/cert",
    )
    .spawn();
    let port = health_service();
    let container = |name: &str, check: &str| {
        format!(
            "{{name: {name}, PROBE, args: [ready], readinessProbe: {{periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1, {check}}}}}"
        )
    };
    let containers = [
        container("tls", "httpGet: {scheme: HTTPS, port: 8443}"),
        container("down", &format!("grpc: {{port: {port}, service: down}}")),
        container("up", &format!("grpc: {{port: {port}}}")),
    ];
    let running = pod(host, &format!("containers: [{}]", containers.join(", "))).spawn();
    let readiness =
        || host.pods().pop().map(|pod| [0, 1, 2].map(|at| pod["apps"][at]["ready"] == true));
    wait_until("two ready containers", || readiness() == Some([true, false, true]));
    tls.kill();
    wait_until("one", || readiness() == Some([false, false, true]));
    running.stop();
}

/// Serves gRPC's health check, which says that everything is serving but `down`.
fn health_service() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let serve = |client: std::net::TcpStream| async move {
        client.set_nonblocking(true).ok()?;
        let mut connection =
            h2::server::handshake(tokio::net::TcpStream::from_std(client).ok()?).await.ok()?;
        let (mut request, mut reply) = connection.accept().await?.ok()?;
        tokio::spawn(async move {
            let status =
                if request.body_mut().data().await?.ok()?.ends_with(b"down") { 2 } else { 1 };
            let mut body = reply.send_response(http::Response::new(()), false).ok()?;
            body.send_data(vec![0, 0, 0, 0, 2, 8, status].into(), true).ok()
        });
        connection.accept().await.map(drop)
    };
    std::thread::spawn(move || {
        let events = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        listener.incoming().flatten().for_each(|client| _ = events.block_on(serve(client)));
    });
    port
}
