//! From a command line to a pod.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use podrun_runtime::image::{Config, Image};
use podrun_runtime::spec::{
    Capabilities, Container, Environment, Isolation, Namespace, Network, Origin, PidNamespace, Pod,
    PodId, Resolver, Sandbox, Seccomp,
};
use podrun_runtime::{Error, Result, report};

use super::flag::Stage;
use super::line::{Line, Verb, clash_between};
use super::mounts::Mounts;
use super::value::port::PortFlag;
use super::word::cite;
use crate::cli::image::Pull;
use crate::cli::{Insecure, Installation, Mode, Request};

/// The parts of a command line that wait for the images.
#[derive(Debug)]
pub(super) struct Pending {
    mounts: Mounts,
    ports: Vec<PortFlag>,
    /// For each app, the mount points and ports that a pod manifest puts in place of its image's.
    declared: Vec<Option<Config>>,
}

impl Line {
    /// The pod that the line asks for, and how to start it. Prints the line's notes.
    pub(crate) fn into_request(mut self, installation: &Installation) -> Result<(Request, Mode)> {
        self.check_flags()?;
        self.read_manifest(installation)?;
        if self.verb == Some(Verb::Bundle) {
            let idle = self.given.iter().filter(|given| given.flag.stage == Stage::Start);
            let idle = idle.filter(|given| given.flag.name != "interactive");
            self.notes.extend(idle.map(|given| given.cite() + " has no effect on a bundle"));
        }
        let (pod, pending) = self.translate(installation.insecure)?;
        self.notes.iter().for_each(report::note);
        let pulls = vec![Pull { policy: self.pull, ..Pull::default() }; pod.containers.len()];
        let complete = move |pod: &mut Pod, images: &[Option<&Image>]| {
            let configs: Vec<_> = images.iter().map(|image| image.map(Image::config)).collect();
            pending.complete(pod, &configs).map(|notes| notes.iter().for_each(report::note))
        };
        Ok((Request { pulls, complete: Some(Box::new(complete)), ..Request::new(pod) }, self.mode))
    }

    /// The pod, as far as it can be known without its images.
    pub(super) fn translate(&mut self, insecure: Insecure) -> Result<(Pod, Pending)> {
        self.check_apps()?;
        let environment = self.variables.gather()?;
        let containers =
            self.apps.iter().map(|app| self.container(&app.spec, &environment, insecure)).collect();
        let mut pod = Pod {
            id: PodId::random()?,
            origin: Origin::Run,
            sandbox: Sandbox::default(),
            containers,
        };
        match &mut pod.containers[..] {
            // On the app itself the limit is one that it can read, and one that a bundle can hold.
            [only] => only.resources.pids = self.pids,
            _ => pod.sandbox.resources.pids = self.pids,
        }
        self.surround(&mut pod)?;
        let requests = self.apps.iter().map(|app| [&app.mounts[..], &self.mounts].concat());
        let mounts = Mounts::new(std::mem::take(&mut self.volumes), requests.collect())?;
        mounts.attach(&mut pod)?;
        let declared = self.apps.iter_mut().map(|app| app.declared.take()).collect();
        Ok((pod, Pending { mounts, ports: std::mem::take(&mut self.ports), declared }))
    }

    /// Applies the flags that a prepared pod can still be given.
    pub(super) fn surround(&mut self, pod: &mut Pod) -> Result<()> {
        self.check_surroundings(pod)?;
        self.network.apply(&mut pod.sandbox);
        if pod.containers.iter().any(|app| app.security.isolation == Isolation::Fly) {
            self.share_the_hosts_namespaces(&mut pod.sandbox);
        }
        let publishes = !self.ports.is_empty() || !pod.sandbox.ports.is_empty();
        if publishes && matches!(pod.sandbox.network, Network::Host | Network::None) {
            let net = self.find("net").map_or("--net".to_owned(), |given| given.cite());
            return Err(Error::invalid(format!("--port does not go with {net}"))
                .with_help("a port is published from a network of the pod's own"));
        }
        if let Some(first) = pod.containers.first_mut() {
            first.lifecycle.liveness = self.health.probe();
            first.stdio.stdin = self.interactive;
            first.stdio.interactive = self.interactive;
            first.stdio.terminal = self.interactive && std::io::stdin().is_terminal();
        }
        Ok(())
    }

    fn check_apps(&self) -> Result<()> {
        if self.apps.is_empty() {
            return Err(Error::invalid("no image is given").with_help("see `podrun run --help`"));
        }
        if let (true, [first, second, ..]) = (self.fly, &self.apps[..]) {
            let [first, second] = [first, second].map(|app| cite(&app.spec.image, app.origin));
            return Err(Error::invalid(format!(
                "fly runs one app, and both {first} and {second} are images"
            ))
            .with_help("a word that is neither a flag nor a flag's value is an image"));
        }
        let mut names = BTreeSet::new();
        match self.apps.iter().find(|app| !names.insert(&app.spec.name)) {
            Some(app) => Err(Error::invalid(format!("two apps are named {}", app.spec.name))
                .with_help("put --name=NAME after one of the images")
                .about(cite(&app.spec.image, app.origin))),
            None => Ok(()),
        }
    }

    fn check_surroundings(&self, pod: &Pod) -> Result<()> {
        if let Some(given) = self.find("interactive").filter(|_| pod.containers.len() > 1) {
            return Err(Error::invalid("only a pod of one app can have it").about(given.cite()));
        }
        let timing = self.given.iter().find(|given| given.flag.name.starts_with("health-"));
        if let Some(given) = timing.filter(|_| self.health.request.is_none()) {
            return Err(Error::invalid("there is nothing to check")
                .with_help("add --health-url")
                .about(given.cite()));
        }
        if self.network.whole_dns.is_some() && self.network.resolver != Resolver::default() {
            let (whole, parts): (Vec<_>, Vec<_>) = (self.given.iter())
                .filter(|given| given.flag.name.starts_with("dns"))
                .partition(|given| given.flag.name == "dns" && given.value.starts_with(['h', 'n']));
            if let Some((whole, part)) = whole.first().zip(parts.first()) {
                return Err(clash_between(whole, part));
            }
        }
        Ok(())
    }

    fn container(&self, app: &Container, shared: &Environment, insecure: Insecure) -> Container {
        let mut app = app.clone();
        app.host_certs = self.host_certs;
        app.environment.defaults.clone_from(&shared.defaults);
        app.environment.overrides.extend_from_slice(&shared.overrides);
        let security = &mut app.security;
        if self.fly {
            // rkt's fly ignored these, so a unit that names them has never run under them.
            (security.capabilities, security.seccomp) = Default::default();
            security.read_only_root = false;
            security.isolation = Isolation::Fly;
            app.pid_namespace = PidNamespace::Host;
            return app;
        }
        if self.privileged {
            security.isolation = Isolation::Privileged;
        }
        if insecure.capabilities {
            security.capabilities = Capabilities { add_all: true, ..Capabilities::default() };
        }
        if insecure.seccomp {
            security.seccomp = Seccomp::Unconfined;
        }
        if insecure.paths {
            (security.masked_paths, security.read_only_paths) = (Some(vec![]), Some(vec![]));
        }
        app.environment.overrides.insert(0, ("AC_APP_NAME".into(), app.name.to_string()));
        app
    }

    /// Puts a fly pod in the host's namespaces, and says which flags that overrules.
    fn share_the_hosts_namespaces(&mut self, sandbox: &mut Sandbox) {
        let overruled = |name| match name {
            "net" => self.network.leaves_the_host(),
            "ipc" => self.network.ipc == Some(Namespace::Own),
            "hostname" | "port" | "caps-retain" | "caps-remove" | "seccomp" => true,
            "readonly-rootfs" => self.apps.iter().any(|app| app.spec.security.read_only_root),
            _ => false,
        };
        let idle = self.given.iter().filter(|given| overruled(given.flag.name));
        let notes: Vec<_> = idle.map(|given| given.cite() + " has no effect under fly").collect();
        self.notes.extend(notes);
        self.ports.clear();
        (sandbox.network, sandbox.hostname) = (Network::Host, None);
        (sandbox.ipc, sandbox.uts) = (Namespace::Host, Namespace::Host);
    }
}

impl Pending {
    /// Adds the mount points and the ports. Returns notes for the user. Only a dry run lacks an
    /// image, and then what that image might explain is neither shown nor held against the pod.
    pub(super) fn complete(
        &self,
        pod: &mut Pod,
        images: &[Option<&Config>],
    ) -> Result<Vec<String>> {
        let configs: Vec<_> =
            self.declared.iter().zip(images).map(|(own, image)| own.as_ref().or(*image)).collect();
        let all_known = configs.iter().all(Option::is_some);
        let points: Vec<Vec<_>> = (configs.iter())
            .map(|config| config.iter().flat_map(|config| &config.mount_points).collect())
            .collect();
        let mut notes = self.mounts.fill(pod, &points)?;
        if all_known {
            notes.extend(self.mounts.unused(&points));
        }
        let declared: Vec<_> = configs.iter().flatten().flat_map(|config| &config.ports).collect();
        for port in &self.ports {
            match port.resolve(&declared) {
                Ok(port) => pod.sandbox.ports.push(port),
                Err(error) if all_known => return Err(error),
                Err(_) => {}
            }
        }
        Ok(notes)
    }
}
