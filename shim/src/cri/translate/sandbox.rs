//! `RunPodSandboxRequest`.
//!
//! A sandbox's user, seccomp and AppArmor settings are those of its pause process, and podrun has
//! none. Its `resources` and `overhead` tell what the kubelet has set on the parent cgroup.

use k8s_cri::v1;
use podrun_runtime::spec::{
    CgroupParent, Dns, Hosts, Namespace, Network, PodId, PodName, Port, Protocol, Resolver, Sandbox,
};
use podrun_runtime::{Context, Result};

use super::{
    CgroupDriver, HANDLERS, Host, Modes, absolute, each, filled, invalid, known, parsed, port,
    refuse, refuse_selinux, required, text, within,
};
use crate::cri::notes::{self, Identity};

pub(crate) fn sandbox(
    request: v1::RunPodSandboxRequest,
    id: &PodId,
    host: &Host,
) -> Result<(Sandbox, Identity)> {
    let handler = request.runtime_handler;
    if !HANDLERS.contains(&handler.as_str()) {
        return Err(invalid("runtime_handler", format_args!("there is no handler {handler:?}"))
            .with_help("leave it empty, or use podrun"));
    }
    config(required(request.config, "config")?, handler, id, host).map_err(within("config"))
}

fn config(
    config: v1::PodSandboxConfig,
    runtime_handler: String,
    id: &PodId,
    host: &Host,
) -> Result<(Sandbox, Identity)> {
    refuse(config.windows.is_some(), "windows", "Windows containers")?;
    let identity = identity(required(config.metadata, "metadata")?).map_err(within("metadata"))?;
    let linux = config.linux.unwrap_or_default();
    let context = linux.security_context.unwrap_or_default();
    let options = context.namespace_options.unwrap_or_default();
    refuse_selinux(context.selinux_options.as_ref()).map_err(within("linux.security_context"))?;
    let modes = modes(&options).map_err(within("linux.security_context.namespace_options"))?;
    let hostname = match text(&config.hostname, "hostname")? {
        "" if modes.host_network => None,
        "" => Some(id.to_string()),
        name if name.len() > 64 => return Err(invalid("hostname", "it is over 64 bytes long")),
        name => Some(name.to_owned()),
    };
    if !config.log_directory.is_empty() {
        absolute(&config.log_directory, "log_directory")?;
    }
    let ports = each(&config.port_mappings, "port_mappings", mapping)?;
    let notes = notes::Sandbox {
        identity: identity.clone(),
        labels: config.labels,
        annotations: config.annotations,
        runtime_handler,
        log_directory: config.log_directory,
        hostname: hostname.clone().unwrap_or_else(|| host.name.clone()),
        privileged: context.privileged,
        network_mode: options.network,
        pid_mode: options.pid,
        ipc_mode: options.ipc,
    };
    let (network, hosts, ports) = match modes.host_network {
        // A kubelet maps each port of such a pod to itself.
        true => (Network::Host, Hosts::Host(Vec::new()), Vec::new()),
        false => (Network::First(cni_args(&identity, id)), Hosts::Generated(Vec::new()), ports),
    };
    let namespace = |on_host| if on_host { Namespace::Host } else { Namespace::Own };
    let sandbox = Sandbox {
        name: Some(PodName { namespace: identity.namespace.clone(), name: identity.name.clone() }),
        network,
        ports: ports.into_iter().flatten().collect(),
        ipc: namespace(modes.host_ipc),
        uts: namespace(hostname.is_none()),
        hostname,
        dns: dns(config.dns_config.unwrap_or_default()).map_err(within("dns_config"))?,
        hosts,
        sysctls: linux.sysctls.into_iter().collect(),
        cgroup_parent: cgroup_parent(&linux.cgroup_parent, host.driver)?,
        notes: notes::write(&notes)?,
        ..Sandbox::default()
    };
    Ok((sandbox, identity))
}

fn identity(metadata: v1::PodSandboxMetadata) -> Result<Identity> {
    let v1::PodSandboxMetadata { name, uid, namespace, attempt } = metadata;
    for (value, field) in [(&name, "name"), (&namespace, "namespace"), (&uid, "uid")] {
        // They become `CNI_ARGS`, which has no way to quote.
        if filled(value, field)?.contains([';', '=']) {
            return Err(invalid(field, format_args!("{value:?} holds `;` or `=`")));
        }
    }
    Ok(Identity { namespace, name, uid, attempt })
}

fn modes(options: &v1::NamespaceOption) -> Result<Modes> {
    match Modes::new(options)? {
        Modes { pid: v1::NamespaceMode::Target, .. } => {
            Err(invalid("pid", "only a container can have a TARGET"))
        }
        modes => Ok(modes),
    }
}

/// What Kubernetes' network plugins look a pod up by.
fn cni_args(identity: &Identity, id: &PodId) -> Vec<(String, String)> {
    let args = [
        ("IgnoreUnknown", "1"),
        ("K8S_POD_NAMESPACE", &identity.namespace),
        ("K8S_POD_NAME", &identity.name),
        ("K8S_POD_INFRA_CONTAINER_ID", id.as_str()),
        ("K8S_POD_UID", &identity.uid),
    ];
    args.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

/// A kubelet lists every port of the containers. Only one with a host port is published.
fn mapping(mapping: &v1::PortMapping) -> Result<Option<Port>> {
    if mapping.host_port == 0 {
        return Ok(None);
    }
    Ok(Some(Port {
        protocol: match known(mapping.protocol, "protocol")? {
            v1::Protocol::Tcp => Protocol::Tcp,
            v1::Protocol::Udp => Protocol::Udp,
            v1::Protocol::Sctp => Protocol::Sctp,
        },
        host_ip: match mapping.host_ip.as_str() {
            "" => None,
            address => Some(parsed(address, "host_ip")?),
        },
        host_port: port(mapping.host_port).context(|| "host_port")?,
        pod_port: port(mapping.container_port).context(|| "container_port")?,
    }))
}

fn dns(config: v1::DnsConfig) -> Result<Dns> {
    if config == v1::DnsConfig::default() {
        return Ok(Dns::Host);
    }
    let v1::DnsConfig { servers, searches, options } = config;
    for (values, field) in [(&servers, "servers"), (&searches, "searches"), (&options, "options")] {
        for value in values {
            if filled(value, field)?.contains(char::is_whitespace) {
                return Err(invalid(field, format_args!("{value:?} holds white space")));
            }
        }
    }
    Ok(Dns::Only(Resolver { servers, domain: None, searches, options }))
}

/// With the systemd driver, a kubelet names a slice by its whole path and other clients by its
/// name. A plain path works with either driver, for a kubelet too old to ask which to use.
fn cgroup_parent(parent: &str, driver: CgroupDriver) -> Result<CgroupParent> {
    const FIELD: &str = "linux.cgroup_parent";
    if text(parent, FIELD)?.split('/').any(|part| part == "..") {
        return Err(invalid(FIELD, format_args!("{parent:?} holds `..`")));
    }
    match (driver, parent.rsplit('/').next().unwrap_or_default()) {
        (CgroupDriver::Systemd, _) if parent.is_empty() => {
            Ok(CgroupParent::Slice("system.slice".into()))
        }
        (CgroupDriver::Systemd, slice) if slice.ends_with(".slice") => {
            Ok(CgroupParent::Slice(slice.into()))
        }
        _ if parent.is_empty() => Ok(CgroupParent::Caller),
        _ => absolute(parent, FIELD).map(CgroupParent::Path).map_err(|error| {
            error.with_help("give a path, or a slice if the cgroup driver is systemd")
        }),
    }
}
