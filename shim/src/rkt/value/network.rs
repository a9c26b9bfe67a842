//! The flags for a pod's networks, names and namespaces.

use std::net::IpAddr;

use podrun_runtime::spec::{
    Dns, HostEntry, Hosts, Namespace, Network, NetworkRequest, Resolver, Sandbox,
};
use podrun_runtime::{Error, Result};

use super::environment;
use crate::rkt::word::not_one_of;

/// What the flags have said. Whatever they have not is left as it is in the sandbox.
#[derive(Debug, Default)]
pub(crate) struct NetworkFlags {
    networks: Vec<NetworkRequest>,
    /// What `--dns=host` or `--dns=none` chose.
    pub(in crate::rkt) whole_dns: Option<Dns>,
    pub(in crate::rkt) resolver: Resolver,
    /// Starts from the host's `/etc/hosts`.
    pub(crate) host_hosts: bool,
    entries: Vec<HostEntry>,
    pub(in crate::rkt) hostname: Option<String>,
    pub(in crate::rkt) ipc: Option<Namespace>,
}

impl NetworkFlags {
    /// `NAME[:KEY=VALUE;...],...`
    pub(in crate::rkt) fn join(&mut self, text: &str) -> Result<()> {
        for item in text.split(',') {
            let (name, args) = item.split_once(':').unwrap_or((item, ""));
            let args = args.split(';').filter(|arg| !arg.is_empty()).map(environment::pair);
            let new = NetworkRequest { name: token(name)?, args: args.collect::<Result<_>>()? };
            if self.networks.iter().any(|old| old.name == name) {
                return Err(Error::invalid(format!("the network {name} is named twice")));
            }
            self.networks.push(new);
        }
        let special = |network: &&NetworkRequest| ["host", "none"].contains(&network.name.as_str());
        match self.networks.iter().find(special) {
            Some(network) if self.networks.len() > 1 || !network.args.is_empty() => Err(
                Error::invalid(format!("{} takes no arguments and no other network", network.name)),
            ),
            _ => Ok(()),
        }
    }

    pub(in crate::rkt) fn add_server(&mut self, text: &str) -> Result<()> {
        let whole = match text {
            "host" => Dns::Host,
            "none" => Dns::Image,
            _ => {
                for server in text.split(',') {
                    // A link-local server is followed by its interface.
                    address(server.split('%').next().unwrap_or(server))
                        .map_err(|error| error.with_help("give an address, or host, or none"))?;
                    self.resolver.servers.push(token(server)?);
                }
                return Ok(());
            }
        };
        match self.whole_dns.replace(whole.clone()) {
            Some(earlier) if earlier != whole => Err(Error::invalid("give host or none, not both")),
            _ => Ok(()),
        }
    }

    /// `host`, or `IP=NAME` items. An item with no `=` is one more name for the address before it.
    pub(in crate::rkt) fn add_hosts(&mut self, text: &str) -> Result<()> {
        let mut added: Vec<HostEntry> = Vec::new();
        for item in text.split(',').filter(|_| text != "host") {
            match (item.split_once('='), added.last_mut()) {
                (Some((ip, name)), _) => {
                    added.push(HostEntry { address: address(ip)?, names: vec![token(name)?] });
                }
                (None, Some(entry)) => entry.names.push(token(item)?),
                (None, None) => return Err(Error::invalid("this is neither IP=NAME nor host")),
            }
        }
        self.host_hosts |= text == "host";
        self.entries.extend(added);
        match self.host_hosts && !self.entries.is_empty() {
            true => Err(Error::invalid("host does not mix with IP=NAME entries")
                .with_help("add the entries to the host's /etc/hosts, or leave host out")),
            false => Ok(()),
        }
    }

    /// Whether `--net` was given, and named anything but the host's network.
    pub(in crate::rkt) fn leaves_the_host(&self) -> bool {
        self.networks.iter().any(|network| network.name != "host")
    }

    pub(in crate::rkt) fn apply(&self, sandbox: &mut Sandbox) {
        match &self.networks[..] {
            [] => {}
            [only] if only.name == "host" => sandbox.network = Network::Host,
            [only] if only.name == "none" => sandbox.network = Network::None,
            networks => sandbox.network = Network::Named(networks.to_vec()),
        }
        match (&self.whole_dns, self.resolver.clone()) {
            (Some(whole), _) => sandbox.dns = whole.clone(),
            (None, resolver) if resolver == Resolver::default() => {}
            (None, resolver) if resolver.servers.is_empty() => {
                sandbox.dns = Dns::HostWith(resolver)
            }
            (None, resolver) => sandbox.dns = Dns::Only(resolver),
        }
        if self.host_hosts {
            sandbox.hosts = Hosts::Host(self.entries.clone());
        } else if !self.entries.is_empty() {
            sandbox.hosts = Hosts::Generated(self.entries.clone());
        }
        sandbox.hostname = self.hostname.clone().or(sandbox.hostname.take());
        sandbox.ipc = self.ipc.unwrap_or(sandbox.ipc);
    }
}

pub(super) fn address(text: &str) -> Result<IpAddr> {
    text.parse().map_err(|_| Error::invalid(format!("{text:?} is not an IP address")))
}

/// One word of a file such as `resolv.conf`, which can start no other word, line or comment.
pub(in crate::rkt) fn token(text: &str) -> Result<String> {
    match !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && !"#;".contains(c)) {
        true => Ok(text.to_owned()),
        false => Err(Error::invalid(format!("{text:?} is not one word"))),
    }
}

pub(in crate::rkt) fn add_tokens(list: &mut Vec<String>, text: &str) -> Result<()> {
    text.split([',', ' ']).try_for_each(|word| token(word).map(|word| list.push(word)))
}

/// An empty name is the default one, as it was to rkt.
pub(in crate::rkt) fn hostname(text: &str) -> Result<Option<String>> {
    match text.len() {
        0 => Ok(None),
        1..=64 => token(text).map(Some),
        _ => Err(Error::invalid("a host name has 64 characters at most")),
    }
}

pub(in crate::rkt) fn ipc(text: &str) -> Result<Option<Namespace>> {
    match text {
        "auto" | "" => Ok(None),
        "private" => Ok(Some(Namespace::Own)),
        "parent" => Ok(Some(Namespace::Host)),
        _ => Err(not_one_of("mode", text, &["auto", "private", "parent"])),
    }
}
