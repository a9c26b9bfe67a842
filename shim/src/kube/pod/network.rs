//! A pod's network, ports, host name and name resolution.

use std::collections::BTreeSet;
use std::net::IpAddr;

use podrun_runtime::spec::{
    Dns, HostEntry, Hosts, Namespace, Network, Port, Protocol, Resolver, Role, Sandbox,
};

use super::container::Member;
use super::is_new;
use crate::kube::document::{Field, Object};
use crate::kube::names;

/// One of a container's `ports`.
pub(super) struct ContainerPort<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) number: u16,
    protocol: Protocol,
    host_ip: Option<IpAddr>,
    host_port: Option<(u16, Field<'a>)>,
}

/// Reads a container's `ports`.
pub(super) fn container_ports<'a>(list: &Field<'a>) -> Vec<ContainerPort<'a>> {
    let protocols = [("TCP", Protocol::Tcp), ("UDP", Protocol::Udp), ("SCTP", Protocol::Sctp)];
    let mut seen = BTreeSet::new();
    let port = |port: Object<'a>| {
        let (name, host_port) = (port.get("name"), port.get("hostPort"));
        ContainerPort {
            name: name.text().filter(|text| is_new(&mut seen, *text, &name)),
            number: port.require("containerPort").integer(1..=u16::MAX).unwrap_or_default(),
            protocol: port.get("protocol").one_of(&protocols).unwrap_or(Protocol::Tcp),
            host_ip: port.get("hostIP").parsed(names::address).filter(|ip| !ip.is_unspecified()),
            host_port: host_port.integer(0..=u16::MAX).filter(|n| *n > 0).zip(Some(host_port)),
        }
    };
    list.objects().map(port).collect()
}

/// Sets all that a pod named `name` says about its network.
pub(super) fn configure(
    sandbox: &mut Sandbox,
    spec: &Object<'_>,
    name: &str,
    members: &[Member<'_>],
) {
    let on_host = spec.get("hostNetwork").is_true();
    let aliases = spec.get("hostAliases").objects().filter_map(host_alias).collect();
    let (plain, exact) = (spec.get("hostname"), spec.get("hostnameOverride"));
    let (hostname, hostname_override) =
        (plain.parsed(names::label), exact.parsed(names::subdomain));
    if hostname_override.is_some_and(|name| name.len() > 64) {
        exact.error("is too long for a host name", "use up to 64 characters");
    }
    sandbox.dns = dns(spec);
    sandbox.ports = published(members, on_host);
    if on_host {
        plain.has_no_effect("hostname");
        exact.has_no_effect("hostnameOverride");
        (sandbox.network, sandbox.uts) = (Network::Host, Namespace::Host);
        sandbox.hosts = Hosts::Host(aliases);
    } else {
        let shortened = name.get(..63).unwrap_or(name).trim_end_matches(['-', '.']);
        sandbox.hostname = Some(hostname_override.or(hostname).unwrap_or(shortened).to_owned());
        sandbox.hosts = Hosts::Generated(aliases);
    }
}

fn published(members: &[Member<'_>], on_host: bool) -> Vec<Port> {
    let mut seen = BTreeSet::new();
    let mut ports = Vec::new();
    for (role, port) in members.iter().flat_map(|m| m.ports.iter().map(|port| (m.role, port))) {
        let Some((host_port, field)) = &port.host_port else { continue };
        let ContainerPort { number: pod_port, protocol, host_ip, .. } = *port;
        if on_host && *host_port != pod_port {
            field.error("must equal `containerPort` on the host's network", "remove it");
        } else if role == Role::Init {
            field.has_no_effect("hostPort of an init container");
        } else if is_new(&mut seen, (*host_port, protocol as u8, host_ip), field) && !on_host {
            ports.push(Port { protocol, host_ip, host_port: *host_port, pod_port });
        }
    }
    ports
}

fn host_alias(alias: Object<'_>) -> Option<HostEntry> {
    let names = words(&alias.get("hostnames"));
    let address = alias.require("ip").parsed(names::address)?;
    (!names.is_empty()).then_some(HostEntry { address, names })
}

fn words(list: &Field<'_>) -> Vec<String> {
    list.list().iter().filter_map(|item| item.parsed(names::word)).map(str::to_owned).collect()
}

/// A kubelet that knows no cluster DNS gives `ClusterFirst` the host's resolvers too.
fn dns(spec: &Object<'_>) -> Dns {
    let policy = spec.get("dnsPolicy");
    let from_host = policy.one_of(&[
        ("ClusterFirst", true),
        ("ClusterFirstWithHostNet", true),
        ("Default", true),
        ("None", false),
    ]);
    let config = spec.get("dnsConfig").object();
    let servers = config.get("nameservers");
    let listed = servers.list();
    if listed.len() > 3 {
        servers.error("has more servers than a resolver uses", "keep three");
    }
    let resolver = Resolver {
        servers: listed
            .iter()
            .filter_map(|s| Some(s.parsed(names::address)?.to_string()))
            .collect(),
        domain: None,
        searches: words(&config.get("searches")),
        options: config.get("options").objects().filter_map(dns_option).collect(),
    };
    match from_host {
        Some(false) => {
            if !servers.has_content() {
                policy.error("leaves the pod with no name server", "set dnsConfig.nameservers");
            }
            Dns::Only(resolver)
        }
        _ if resolver == Resolver::default() => Dns::Host,
        _ => Dns::HostWith(resolver),
    }
}

fn dns_option(option: Object<'_>) -> Option<String> {
    let value = option.get("value").parsed(names::word);
    let name = option.require("name").parsed(names::word)?;
    Some(value.map_or_else(|| name.to_owned(), |value| format!("{name}:{value}")))
}
