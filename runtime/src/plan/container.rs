//! The plan for one container: a complete OCI runtime spec, and a side table.

use oci_spec::runtime::{
    Capabilities, Linux, LinuxNamespace, LinuxNamespaceType, LinuxResources, LinuxSeccomp,
    Mount as OciMount, Process, Root, Spec,
};
use serde::{Deserialize, Serialize};

use super::bind::{BIND_TYPE, Bind, BindDetail, PlannedBind};
use super::image_content::ImageContent;
use super::kernel::{self, GrantedDevice};
use super::mounts::{MountPlan, MountPoint};
use super::process::{self, ProcessInputs};
use super::sandbox::SandboxPlan;
use super::user::Account;
use super::user_namespace::{self, BindMapper};
use super::{declared_volumes, resources, seccomp};
use crate::diagnostics::{Error, Result};
use crate::host::CgroupVersion;
use crate::host::link_trust::Covered;
use crate::image::Config;
use crate::spec::{
    Container, ContainerOptions, Isolation, Namespace, Network, PidNamespace, Resources,
};

const OCI_VERSION: &str = "1.1.0";

/// What the host has to do with one container.
#[derive(Debug)]
pub(super) struct ContainerFacts {
    pub(super) cgroups: CgroupVersion,
    /// All the capabilities that the host can grant.
    pub(super) grantable: Capabilities,
    /// Its binds, with their sources inspected.
    pub(super) binds: Vec<Bind>,
    /// The host's devices that it gets.
    pub(super) devices: Vec<GrantedDevice>,
    /// Those that it may open, and whose nodes come with its binds.
    pub(super) mounted_devices: Vec<GrantedDevice>,
    /// Its seccomp profile, if that is a file.
    pub(super) seccomp_profile: Option<LinuxSeccomp>,
}

/// An image, as the planner sees it.
#[derive(Clone, Copy)]
pub(super) struct ImageInputs<'a> {
    pub(super) config: &'a Config,
    pub(super) content: &'a dyn ImageContent,
}

/// All that it takes to run a container.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ContainerPlan {
    /// As the policy admits it. The supervisor reads its name, its streams and its lifecycle.
    pub(crate) container: Container,
    pub(crate) options: ContainerOptions,
    /// Every mount, device and limit is in here. A source in the pod's directory is relative.
    #[serde(deserialize_with = "super::read_back::spec")]
    pub(crate) spec: Spec,
    /// What the spec cannot say about each of its binds, in the same order.
    bind_details: Vec<BindDetail>,
    pub(crate) missing_mount_points: Vec<MountPoint>,
    pub(crate) stop_signal: i32,
}

impl ContainerPlan {
    pub(super) fn new(
        container: Container,
        sandbox: &SandboxPlan,
        image: ImageInputs<'_>,
        facts: ContainerFacts,
        warnings: &mut Vec<Error>,
    ) -> Result<Self> {
        let security = &container.security;
        let has_notify_socket = sandbox.relays_notifications;
        let mut binds = facts.binds;
        if sandbox.rules.copies_declared_volumes {
            binds.extend(declared_volumes::binds(image.config, image.content));
        }
        let mounts = MountPlan::new(binds, security.isolation, has_notify_socket, image.content)?;
        let fs_group = sandbox.spec.fs_group;
        let account =
            Account::resolve(&container.user, fs_group, &image.config.user, image.content)?;
        if let Some(maps) = sandbox.id_maps {
            user_namespace::check_account(&account, maps)?;
        }
        let capabilities = process::capabilities(security, &facts.grantable, warnings);
        let process = ProcessInputs {
            container: &container,
            sandbox,
            image: image.config,
            account: &account,
            capabilities: &capabilities,
            notify_socket: mounts.notify_socket,
        }
        .plan()?;

        let devices = kernel::devices(&facts.devices);
        let mut limits = resources::to_oci(&container.resources);
        let allowed = [&devices[..], &facts.mounted_devices].concat();
        limits.set_devices(Some(kernel::device_rules(&allowed, security.isolation)));
        let has_two_way_bind = mounts.binds().any(PlannedBind::is_two_way);
        let root_propagation = if has_two_way_bind { "rshared" } else { "rslave" };
        let sysctls = &sandbox.spec.sysctls;

        let mut linux = Linux::default();
        linux
            .set_namespaces(Some(namespaces(&container, sandbox, facts.cgroups)))
            .set_sysctl((!sysctls.is_empty()).then(|| sysctls.clone().into_iter().collect()))
            .set_resources(Some(limits))
            .set_devices(Some(kernel::device_nodes(&devices, &mounts.mounts)))
            .set_masked_paths(Some(kernel::masked_paths(security)))
            .set_readonly_paths(Some(kernel::read_only_paths(security)))
            .set_rootfs_propagation(Some(root_propagation.to_owned()))
            .set_seccomp(seccomp::plan(security, facts.seccomp_profile, &capabilities));
        if let Some(maps) = sandbox.id_maps {
            linux.set_uid_mappings(Some(user_namespace::to_oci(maps.uids)));
            linux.set_gid_mappings(Some(user_namespace::to_oci(maps.gids)));
        }

        let mut root = Root::default();
        root.set_path("rootfs".into()).set_readonly(Some(security.read_only_root));

        let has_own_hostname = sandbox.spec.uts == Namespace::Own;
        let mut spec = Spec::default();
        spec.set_version(OCI_VERSION.to_owned())
            .set_root(Some(root))
            .set_hostname(has_own_hostname.then(|| sandbox.hostname.clone()))
            .set_annotations(None)
            .set_process(Some(process))
            .set_mounts(Some(mounts.mounts))
            .set_linux(Some(linux));

        Ok(Self {
            stop_signal: process::stop_signal(&container, image.config)?,
            container,
            options: ContainerOptions::default(),
            spec,
            bind_details: mounts.bind_details,
            missing_mount_points: mounts.missing_mount_points,
        })
    }

    pub(crate) fn process(&self) -> &Process {
        self.spec.process().as_ref().expect("the planner always sets the process")
    }

    pub(crate) fn linux(&self) -> &Linux {
        self.spec.linux().as_ref().expect("the planner always sets the Linux section")
    }

    /// Its limits and its device rules.
    pub(crate) fn resources(&self) -> &LinuxResources {
        self.linux().resources().as_ref().expect("the planner always sets the resources")
    }

    /// Whether it has a namespace of this kind that is not the host's.
    pub(crate) fn has_namespace(&self, kind: LinuxNamespaceType) -> bool {
        self.linux().namespaces().iter().flatten().any(|namespace| namespace.typ() == kind)
    }

    /// The kernel's file systems, which are mounted first.
    pub(crate) fn file_systems(&self) -> impl Iterator<Item = &OciMount> {
        self.mounts().iter().filter(|mount| mount.typ().as_deref() != Some(BIND_TYPE))
    }

    /// The binds, with parents first.
    pub(crate) fn binds(&self) -> impl Iterator<Item = PlannedBind<'_>> {
        PlannedBind::all(self.mounts(), &self.bind_details)
    }

    /// Its runtime spec for showing, with each variable's name and no value, and no secret argument.
    pub(crate) fn spec_without_values(&self) -> Spec {
        let mut names = Vec::new();
        for entry in self.process().env().iter().flatten() {
            let (name, _value) = entry.split_once('=').unwrap_or_default();
            names.push(format!("{name}=<hidden>"));
        }
        let mut spec = self.spec.clone();
        if let Some(process) = spec.process_mut() {
            process.set_env(Some(names));
            let arguments = self.process().args().iter().flatten();
            let shown = arguments.map(|it| self.shown_instead_of(it).unwrap_or(it).clone());
            process.set_args(Some(shown.collect()));
        }
        spec
    }

    fn shown_instead_of(&self, argument: &str) -> Option<&String> {
        let real = &self.container.command;
        let shown = self.options.shown_command.as_ref()?;
        let mut words = real.entrypoint.iter().chain(&real.args);
        let position = words.position(|it| it == argument)?;
        shown.entrypoint.iter().chain(&shown.args).nth(position)
    }

    /// Keeps each new link on the way to one of its sources from leading to any of `covered`.
    pub(super) fn keep_links_from(&mut self, covered: &[Covered]) {
        for detail in &mut self.bind_details {
            if detail.real_path.is_some() {
                detail.covered.extend_from_slice(covered);
            }
        }
    }

    /// Makes id-mapped those of its binds that are to be.
    pub(super) fn map_binds(&mut self, mapper: BindMapper<'_>) {
        let mounts = self.spec.mounts_mut().iter_mut().flatten();
        let binds = mounts.filter(|mount| mount.typ().as_deref() == Some(BIND_TYPE));
        for (mount, detail) in binds.zip(&self.bind_details) {
            if let Some(maps) = mapper.maps_of(PlannedBind { mount, detail }) {
                user_namespace::map_mount(mount, maps);
            }
        }
    }

    /// Takes over every limit that `changes` sets, for the container's later starts.
    pub(crate) fn update_resources(&mut self, changes: Resources) {
        self.container.resources.update(changes);
        let mut limits = resources::to_oci(&self.container.resources);
        limits.set_devices(self.resources().devices().clone());
        if let Some(linux) = self.spec.linux_mut() {
            linux.set_resources(Some(limits));
        }
    }

    fn mounts(&self) -> &[OciMount] {
        self.spec.mounts().as_deref().unwrap_or_default()
    }
}

/// Those that are not the host's. The sandbox supplies the ones that the pod shares.
fn namespaces(
    container: &Container,
    sandbox: &SandboxPlan,
    cgroups: CgroupVersion,
) -> Vec<LinuxNamespace> {
    let mut kinds = vec![LinuxNamespaceType::Mount];
    if container.pid_namespace != PidNamespace::Host {
        kinds.push(LinuxNamespaceType::Pid);
    }
    if sandbox.spec.network != Network::Host {
        kinds.push(LinuxNamespaceType::Network);
    }
    if sandbox.spec.ipc == Namespace::Own {
        kinds.push(LinuxNamespaceType::Ipc);
    }
    if sandbox.spec.uts == Namespace::Own {
        kinds.push(LinuxNamespaceType::Uts);
    }
    if container.security.isolation == Isolation::Default && cgroups == CgroupVersion::V2 {
        kinds.push(LinuxNamespaceType::Cgroup);
    }
    if sandbox.id_maps.is_some() {
        kinds.push(LinuxNamespaceType::User);
    }
    kinds.into_iter().map(namespace).collect()
}

fn namespace(kind: LinuxNamespaceType) -> LinuxNamespace {
    let mut namespace = LinuxNamespace::default();
    namespace.set_typ(kind);
    namespace
}
