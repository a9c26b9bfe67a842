//! `--dry-run`: what pods would be given, as a table or as JSON.

use std::path::PathBuf;
use std::process::ExitCode;

use podrun_runtime::spec::{
    Container, Isolation, Mount, Network, POD_IP, PidNamespace, Pod, ReadOnly, Source,
};
use podrun_runtime::{Result, report};
use serde::Serialize;
use serde_json::{Value, json};

use super::output::{self, Format, Table, printable};
use super::{DryRun, Installation, Request};

/// Prints each pod. It needs neither root nor the images, and uses those that it can read.
pub(crate) fn show(
    installation: &Installation,
    requests: Vec<Request>,
    format: DryRun,
) -> Result<ExitCode> {
    let pods: Result<Vec<_>> =
        requests.into_iter().map(|request| preview(installation, request)).collect();
    for (index, pod) in pods?.iter().enumerate() {
        match format {
            DryRun::Json => Format::Json.json(&pod_json(pod))?,
            DryRun::Table if index == 0 => output::write(pod_text(pod).as_bytes())?,
            DryRun::Table => output::write(format!("\n{}", pod_text(pod)).as_bytes())?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn preview(installation: &Installation, request: Request) -> Result<Pod> {
    let Request { mut pod, complete, .. } = request;
    if let Some(complete) = complete {
        // A store that this user may not read is as good as an empty one.
        let store = installation.runtime.images().ok();
        let find = |container: &Container| store.as_ref()?.peek(&container.image).ok()?;
        let images: Vec<_> = pod.containers.iter().map(find).collect();
        complete(&mut pod, &images.iter().map(Option::as_ref).collect::<Vec<_>>())?;
    }
    let preview = installation.runtime.preview(&pod)?;
    preview.warnings.iter().for_each(report::warning);
    Ok(preview.pod)
}

fn pod_json(pod: &Pod) -> Value {
    json!({
        "name": pod.sandbox.name.as_ref().map(ToString::to_string),
        "network": network(&pod.sandbox.network),
        "ports": ports(pod),
        "apps": pod.containers.iter().map(app_json).collect::<Vec<_>>(),
    })
}

fn app_json(app: &Container) -> Value {
    let (exec, args) = command(app);
    let mounts = app.mounts.iter().map(|mount| {
        json!({
            "source": source(mount).map(|path| path.to_string_lossy().into_owned()),
            "target": mount.target,
            "readOnly": mount.read_only != ReadOnly::No,
            "recursive": mount.recursive,
            "propagation": mount.propagation,
        })
    });
    json!({
        "name": app.name,
        "image": app.image,
        "role": app.lifecycle.role,
        "exec": exec,
        "args": args,
        "isolation": app.security.isolation,
        "privileges": privileges(app),
        "mounts": mounts.collect::<Vec<_>>(),
    })
}

fn pod_text(pod: &Pod) -> String {
    let name = pod.sandbox.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    let mut lines = vec![format!("pod{name}")];
    lines.push(format!("  network     {}", network(&pod.sandbox.network)));
    lines.extend(ports(pod).iter().map(|port| format!("  port        {port}")));
    let mut text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    text.extend(pod.containers.iter().map(app_text));
    text
}

fn app_text(app: &Container) -> String {
    let (exec, args) = command(app);
    let quoted = |word: &String| match word.is_empty() || word.contains([' ', '"', '\'']) {
        true => format!("{word:?}"),
        false => word.clone(),
    };
    let exec = exec.as_ref().map_or("(the image's)".to_owned(), quoted);
    let words: Vec<_> = std::iter::once(exec).chain(args.iter().map(quoted)).collect();
    let lines = [
        format!("{} {}", word(app.lifecycle.role), app.name),
        format!("  image       {}", app.image),
        format!("  command     {}", words.join(" ")),
        format!("  privileges  {}", privileges(app).join(", ")),
    ];
    let mut text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    let mut table = Table::new(&["  TARGET", "SOURCE", "ACCESS", "PROPAGATION"]);
    for mount in &app.mounts {
        let own = || format!("({})", mount.label);
        table.row([
            format!("  {}", mount.target),
            source(mount).map_or_else(own, |path| path.display().to_string()),
            if mount.read_only == ReadOnly::No { "rw" } else { "ro" }.to_owned(),
            word(mount.propagation),
        ]);
    }
    if !app.mounts.is_empty() {
        text.push_str(&table.render(true));
    }
    text
}

/// The program, unless it is the image's, and every argument after it.
fn command(app: &Container) -> (Option<String>, Vec<String>) {
    let words = app.command.entrypoint.iter().chain(&app.command.args);
    let mut words = words.map(|word| word.replace(POD_IP, "$(POD_IP)"));
    let exec = if app.command.entrypoint.is_empty() { None } else { words.next() };
    (exec, words.collect())
}

fn source(mount: &Mount) -> Option<PathBuf> {
    match (&mount.source, &mount.sub_path) {
        (Source::Host { path, .. }, Some(beneath)) => Some(path.join(beneath)),
        (Source::Host { path, .. }, None) => Some(path.clone()),
        (Source::Volume(_), _) => None,
    }
}

fn network(network: &Network) -> String {
    match network {
        Network::Default | Network::First(_) => "default".to_owned(),
        Network::Host => "host".to_owned(),
        Network::None => "none".to_owned(),
        Network::Named(networks) => {
            networks.iter().map(|network| network.name.as_str()).collect::<Vec<_>>().join(",")
        }
    }
}

fn ports(pod: &Pod) -> Vec<String> {
    let ports = pod.sandbox.ports.iter().map(|port| {
        let address = port.host_ip.unwrap_or(std::net::Ipv4Addr::UNSPECIFIED.into());
        let host = std::net::SocketAddr::new(address, port.host_port);
        format!("{host}->{}/{}", port.pod_port, word(port.protocol))
    });
    ports.collect()
}

/// The level of isolation, and each departure from it.
fn privileges(app: &Container) -> Vec<String> {
    use podrun_runtime::spec::{AppArmor, Id, Seccomp};

    let security = &app.security;
    let capabilities = &security.capabilities;
    let mut list = vec![match security.isolation {
        Isolation::Default => "default isolation".to_owned(),
        level => word(level),
    }];
    list.extend(app.user.user.iter().map(|user| match user {
        Id::Number(number) => format!("user {number}"),
        Id::Name(name) => format!("user {name}"),
        Id::OwnerOf(path) => format!("user that owns {}", path.display()),
    }));
    let unmasked = security.masked_paths.as_ref().is_some_and(Vec::is_empty);
    let own_filter = !matches!(security.seccomp, Seccomp::Default | Seccomp::Unconfined);
    let facts = [
        (app.pid_namespace == PidNamespace::Host, "host PIDs"),
        (security.seccomp == Seccomp::Unconfined, "no seccomp filter"),
        (own_filter, "own seccomp filter"),
        (security.apparmor != AppArmor::Unconfined, "AppArmor profile"),
        (unmasked, "no masked paths"),
        (security.no_new_privileges, "no new privileges"),
        (security.read_only_root, "read-only root"),
        (capabilities.add_all, "+ALL"),
        (capabilities.drop_all, "-ALL"),
    ];
    list.extend(facts.iter().filter(|(holds, _)| *holds).map(|(_, text)| (*text).to_owned()));
    list.extend(capabilities.add.iter().map(|capability| format!("+{}", word(capability))));
    list.extend(capabilities.drop.iter().map(|capability| format!("-{}", word(capability))));
    list.extend(
        security.devices.iter().map(|device| format!("device {}", device.source.display())),
    );
    list
}

/// The one word that a value is serialised as.
pub(crate) fn word(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(Value::String(word)) => word,
        _ => String::new(),
    }
}
