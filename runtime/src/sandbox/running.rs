//! A sandbox that exists.

use std::fs::{File, Permissions};
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};

use super::init::Init;
use super::named_volumes::Leases;
use super::namespaces::{self, Namespaces};
use super::users::Users;
use super::volumes::Volumes;
use super::{etc, network, services};
use crate::cgroup::Cgroup;
use crate::diagnostics::{Context, Deadline, Error, Result, timing};
use crate::host;
use crate::linux::Child;
use crate::linux::namespace::Kind;
use crate::plan::{PodFile, SandboxPlan};
use crate::spec::Name;
use crate::state::PodDir;
use crate::state::record::Attachment;

/// How long the processes of a shared PID namespace may take to die.
const INIT_END_TIMEOUT: Duration = Duration::from_secs(30);

/// What a pod's containers share. But for its cgroup and its networks, it ends with its supervisor.
#[derive(Debug)]
pub(crate) struct Sandbox {
    pub(crate) plan: SandboxPlan,
    pub(crate) dir: PodDir,
    pub(crate) cgroup: Cgroup,
    /// Its user namespace, unless that is the host's.
    pub(crate) users: Option<Users>,
    pub(crate) namespaces: Namespaces,
    pub(crate) volumes: Volumes,
    /// Empty until the pod has joined its networks.
    pub(crate) attachments: Vec<Attachment>,
    /// Started when a container first asks for the pod's PID namespace.
    pub(crate) init: Option<Init>,
}

impl Sandbox {
    /// Makes the namespaces and the volumes.
    pub(crate) fn create(
        plan: SandboxPlan,
        dir: PodDir,
        cgroup: Cgroup,
        named: &Leases,
    ) -> Result<Self> {
        let users = plan.id_maps.map(Users::create).transpose()?;
        let namespaces = Namespaces::create(&plan, users.as_ref())?;
        timing::phase("namespaces");
        let volumes = Volumes::create(&plan, &dir, named)?;
        Ok(Self {
            plan,
            dir,
            cgroup,
            users,
            namespaces,
            volumes,
            attachments: Vec::new(),
            init: None,
        })
    }

    /// Runs the CNI plugins. This is for a helper process, which it leaves in the pod's network.
    pub(crate) fn join_networks(&self) -> Result<Vec<Attachment>> {
        let (Some(plan), Some(namespace)) = (&self.plan.network, self.namespaces.network()) else {
            return Ok(Vec::new());
        };
        let attachments = network::attach(plan, namespace, &self.dir, &Deadline::default())?;
        Kind::Network.enter(namespace)?;
        namespaces::set_interface_sysctls(&self.plan)?;
        Ok(attachments)
    }

    /// What a child must keep open in order to use the sandbox.
    pub(crate) fn descriptors(&self) -> Vec<RawFd> {
        [self.namespaces.descriptors(), self.volumes.descriptors()].concat()
    }

    /// The address at which the pod's servers are expected.
    pub(crate) fn address(&self) -> IpAddr {
        let address = match self.namespaces.network() {
            Some(_) => self.addresses().first().copied(),
            None => host::address(),
        };
        address.unwrap_or(Ipv4Addr::LOCALHOST.into())
    }

    fn addresses(&self) -> Vec<IpAddr> {
        self.attachments.iter().flat_map(|network| &network.addresses).copied().collect()
    }

    /// Opens one of the pod's files in order to mount it. A generated one is written first.
    pub(crate) fn open_file(&self, file: PodFile) -> Result<OwnedFd> {
        let path = self.dir.join(file.name());
        if let Some(text) = self.plan.etc.text(file, &self.addresses()) {
            let failed = || format!("cannot write {}", path.display());
            let is_new = etc::write_once(&path, &text).context(failed)?;
            if is_new && file == PodFile::Hosts && self.plan.rules.resolves_services {
                services::add_known_services(&self.dir, self.plan.spec.name.as_ref())
                    .context(failed)?;
            }
        }
        rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            .context(|| format!("cannot open {}", path.display()))
    }

    /// Opens the file for a container's termination message in order to mount it, and empties it.
    pub(crate) fn open_message(&self, container: &Name) -> Result<OwnedFd> {
        let path = self.dir.of_container(container, "message");
        let failed = || format!("cannot make {}", path.display());
        let file = File::create(&path).context(failed)?;
        file.set_permissions(Permissions::from_mode(0o666)).context(failed)?;
        rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).context(failed)
    }

    /// Starts the init of the pod's shared PID namespace, unless it is running.
    pub(crate) fn ensure_init(&mut self) -> Result<()> {
        if self.init.as_ref().is_some_and(|init| !init.process.ends_within(Duration::ZERO)) {
            return Ok(());
        }
        let cgroup = self.cgroup.init();
        self.cgroup.create_member(&cgroup)?;
        let init = Init::start(&cgroup, &self.namespaces);
        self.init = Some(init.context(|| "cannot start the pod's init")?);
        Ok(())
    }

    /// Ends the pod's init, once its containers have ended.
    pub(crate) fn end_init(&mut self) -> Result<()> {
        let Some(init) = self.init.take() else { return Ok(()) };
        init.process.signal(libc::SIGKILL);
        // It lasts until everything else in its namespace has been reaped, and some of that is ours.
        let began = Instant::now();
        while began.elapsed() < INIT_END_TIMEOUT {
            while Child::reap().is_some() {}
            if init.process.ends_within(Duration::from_millis(1)) {
                init.process.wait();
                return Ok(());
            }
        }
        Err(Error::failed("the pod's init does not end"))
    }
}
