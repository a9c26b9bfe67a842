//! `ContainerConfig`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use k8s_cri::v1;
use podrun_runtime::Result;
use podrun_runtime::spec::{Command, Container, Environment, Name, PidNamespace, Stdio};

use super::{
    Host, Modes, absolute, each, filled, invalid, mounts, refuse, required, resources, security,
    text, within, words,
};
use crate::cri::notes;

/// What a container's translation depends on, beside its request.
pub(crate) struct Surroundings<'a> {
    /// The new container's.
    pub(crate) id: &'a str,
    pub(crate) host: &'a Host,
    pub(crate) sandbox: &'a notes::Sandbox,
    /// The id and the name of each other container of the sandbox.
    pub(crate) siblings: Vec<(&'a str, &'a Name)>,
    /// The image's names.
    pub(crate) tags: &'a [String],
    pub(crate) digests: &'a [String],
}

pub(crate) fn container(
    config: v1::ContainerConfig,
    around: &Surroundings<'_>,
) -> Result<Container> {
    refuse(config.windows.is_some(), "windows", "Windows containers")?;
    refuse(!config.cdi_devices.is_empty(), "CDI_devices", "Container Device Interface")?;
    let metadata = required(config.metadata, "metadata")?;
    let image = required(config.image, "image")?;
    let linux = config.linux.unwrap_or_default();
    let limits = linux.resources.unwrap_or_default();
    let context = linux.security_context.unwrap_or_default();
    let in_context = || within("linux.security_context");

    let mut container = Container::new(name(&metadata)?, image_name(&image, around));
    container.command = Command {
        entrypoint: words(config.command, "command")?,
        args: words(config.args, "args")?,
        append: false,
    };
    container.environment = environment(&config.envs, around.sandbox)?;
    container.working_dir = match config.working_dir.as_str() {
        "" => None,
        path => Some(absolute(path, "working_dir")?),
    };
    container.mounts = each(&config.mounts, "mounts", mounts::mount)?;
    // Of two mounts with one target, the CRI shows the last and the core the first.
    container.mounts.reverse();
    container.user = security::user(&context).map_err(in_context())?;
    container.security = security::security(&context, around).map_err(in_context())?;
    container.security.devices = each(&config.devices, "devices", mounts::device)?;
    container.pid_namespace = pid_namespace(&context.namespace_options.unwrap_or_default(), around)
        .map_err(within("linux.security_context.namespace_options"))?;
    container.resources = resources::limits(&limits).map_err(within("linux.resources"))?;
    // Even 0 is set, or the container would inherit the server's protection.
    container.oom_score_adj =
        Some(resources::oom_score(&limits).map_err(within("linux.resources"))?);
    container.stdio = Stdio {
        stdin: config.stdin,
        stdin_once: config.stdin_once,
        terminal: config.tty,
        interactive: false,
        log_path: log_path(&around.sandbox.log_directory, text(&config.log_path, "log_path")?),
    };
    container.notes = notes::write(&notes::Container {
        id: around.id.to_owned(),
        name: metadata.name,
        attempt: metadata.attempt,
        labels: config.labels,
        annotations: config.annotations,
        image: notes::Image {
            requested: image.image,
            user_specified: image.user_specified_image,
            digest: around.digests.first().cloned(),
        },
        mounts: config.mounts.into_iter().map(mounts::note).collect(),
        oom_score_adj: limits.oom_score_adj,
        stdin: config.stdin,
        stdin_once: config.stdin_once,
        terminal: config.tty,
    })?;
    Ok(container)
}

/// `NAME.ATTEMPT`, so that `podrun logs --app NAME` finds it, and so that the core refuses a
/// second container with the same metadata. A name that the core would not take is respelled,
/// with a hash to keep it apart from others.
fn name(metadata: &v1::ContainerMetadata) -> Result<Name> {
    let (name, attempt) = (filled(&metadata.name, "metadata.name")?, metadata.attempt);
    format!("{name}.{attempt}").parse().or_else(|_| {
        let mut hash = DefaultHasher::new();
        name.hash(&mut hash);
        let plain: String = name.chars().filter(char::is_ascii_alphanumeric).take(100).collect();
        format!("{plain}{:016x}.{attempt}", hash.finish()).parse()
    })
}

/// The name to show, and for the host policy to judge. A kubelet asks by id, so that is the tag
/// that the manifest meant if the image has it, or else any of its names.
fn image_name(spec: &v1::ImageSpec, around: &Surroundings<'_>) -> String {
    let names = || around.tags.iter().chain(around.digests);
    let meant = |typed: &String| names().find(|name| !typed.is_empty() && name.ends_with(typed));
    let found = meant(&spec.image).or(meant(&spec.user_specified_image)).or(names().next());
    found.unwrap_or(&spec.image).clone()
}

fn environment(variables: &[v1::KeyValue], sandbox: &notes::Sandbox) -> Result<Environment> {
    let mut overrides = vec![("HOSTNAME".to_owned(), sandbox.hostname.clone())];
    overrides.extend(each(variables, "envs", |v1::KeyValue { key, value }| {
        match filled(key, "key")?.contains('=') {
            true => Err(invalid("key", format_args!("{key:?} holds `=`"))),
            false => Ok((key.clone(), text(value, "value")?.to_owned())),
        }
    })?);
    Ok(Environment { defaults: Vec::new(), overrides })
}

/// A container joins its sandbox's network and IPC, and chooses only whose processes it sees.
fn pid_namespace(options: &v1::NamespaceOption, around: &Surroundings<'_>) -> Result<PidNamespace> {
    let modes = Modes::new(options)?;
    let on_host = |mode| mode == i32::from(v1::NamespaceMode::Node);
    for (asked, sandbox, field) in [
        (modes.host_network, around.sandbox.network_mode, "network"),
        (modes.host_ipc, around.sandbox.ipc_mode, "ipc"),
    ] {
        if asked && !on_host(sandbox) {
            return Err(invalid(field, "it is NODE, and the sandbox's is not"));
        }
    }
    Ok(match modes.pid {
        v1::NamespaceMode::Container => PidNamespace::Own,
        v1::NamespaceMode::Pod if !on_host(around.sandbox.pid_mode) => PidNamespace::Pod,
        v1::NamespaceMode::Pod | v1::NamespaceMode::Node => PidNamespace::Host,
        v1::NamespaceMode::Target => {
            let target = filled(&options.target_id, "target_id")?;
            let found = around.siblings.iter().find(|(id, _)| *id == target);
            let missing =
                || invalid("target_id", format_args!("{target:?} is not in this sandbox"));
            PidNamespace::Of(found.ok_or_else(missing)?.1.clone())
        }
    })
}

/// Without both parts the client wants no file, and the pod keeps a log of its own.
fn log_path(directory: &str, path: &str) -> Option<PathBuf> {
    let wanted = !directory.is_empty() && !path.is_empty();
    wanted.then(|| Path::new(directory).join(path.trim_start_matches('/')))
}
