//! A `PodSpec`, given the meaning that an API server and a kubelet would give it.

mod container;
mod downward;
mod environment;
mod expand;
mod files;
mod mounts;
mod network;
mod probes;
mod qos;
mod references;
mod resources;
mod security;
mod volumes;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use podrun_runtime::image::Keyring;
use podrun_runtime::spec::{Namespace, Origin, PidNamespace, Pod, PodId, Restart, Sandbox};

use self::container::{Inherited, Member};
use self::security::PodSecurity;
use self::volumes::Volumes;
use super::catalog::Catalog;
use super::document::{Field, Object};
use super::node::Node;
use super::workload::{Workload, WorkloadKind};
use crate::cli::Request;

const RESTART_POLICIES: &[(&str, Restart)] =
    &[("Always", Restart::Always), ("OnFailure", Restart::OnFailure), ("Never", Restart::Never)];

/// How much a catalog's pods may grow by copying values. A few lines could otherwise ask for
/// terabytes.
const MAX_COPIED_MIB: usize = 128;

/// Translates the pods of one catalog. Faults are noted in the files, and a pod from a file that
/// has any must not be run.
pub(super) struct Translator<'a> {
    catalog: &'a Catalog<'a>,
    node: &'a Node,
    /// What is missing is only a warning, and no secret is put where it would be printed.
    dry_run: bool,
    copied: Cell<usize>,
}

/// A translated pod.
pub(super) struct Translation {
    pub(super) request: Request,
    /// It uses a ConfigMap or a Secret from a file that has errors.
    pub(super) uses_broken_file: bool,
    /// It does without an optional ConfigMap or Secret.
    pub(super) lacks_optional: bool,
}

impl<'a> Translator<'a> {
    pub(super) fn new(catalog: &'a Catalog<'a>, node: &'a Node, dry_run: bool) -> Self {
        Self { catalog, node, dry_run, copied: Cell::new(0) }
    }

    /// The pod that `workload` describes, if its UUID is `id`.
    pub(super) fn translate(&self, workload: &'a Workload<'a>, id: PodId) -> Translation {
        let (uses_broken_file, lacks_optional) = Default::default();
        let context = Context { translator: self, workload, id, uses_broken_file, lacks_optional };
        Translation {
            request: context.pod(&workload.spec.object()),
            uses_broken_file: context.uses_broken_file.get(),
            lacks_optional: context.lacks_optional.get(),
        }
    }
}

/// What every part of one pod's translation can look at.
struct Context<'a> {
    translator: &'a Translator<'a>,
    workload: &'a Workload<'a>,
    id: PodId,
    uses_broken_file: Cell<bool>,
    lacks_optional: Cell<bool>,
}

impl<'a> Context<'a> {
    fn pod(&self, spec: &Object<'a>) -> Request {
        cluster_fields(spec);
        let mut members = Member::all(spec);
        let mut sandbox = Sandbox { name: Some(self.workload.name.clone()), ..Sandbox::default() };
        network::configure(&mut sandbox, spec, &self.workload.name.name, &members);
        if spec.get("hostIPC").is_true() {
            sandbox.ipc = Namespace::Host;
        }
        let security = PodSecurity::read(self, &spec.get("securityContext"), &mut sandbox);
        qos::apply(&mut sandbox, &mut members, spec, self.translator.node);
        let mut volumes = Volumes::read(self, &spec.get("volumes"), &members);
        sandbox.volumes = volumes.take_own(sandbox.resources.memory);
        let inherited = Inherited {
            restart: self.restart_policy(spec),
            grace: grace(&spec.get("terminationGracePeriodSeconds")),
            pid_namespace: pid_namespace(spec),
            hostname: sandbox.hostname.as_ref().unwrap_or(&self.translator.node.hostname).clone(),
            pull_secrets: self.pull_secrets(&spec.get("imagePullSecrets")),
            security,
            volumes,
        };
        let (containers, pulls) =
            members.iter().filter_map(|member| member.read(self, &inherited, &members)).unzip();
        let pod = Pod { id: self.id.clone(), origin: Origin::Manifest, sandbox, containers };
        Request { pulls, ..Request::new(pod) }
    }

    fn restart_policy(&self, spec: &Object<'a>) -> Restart {
        let field = spec.get("restartPolicy");
        let policy = field.one_of(RESTART_POLICIES);
        match (self.workload.kind, policy) {
            (WorkloadKind::Job, None | Some(Restart::Always)) => {
                field.error("a Job's pod must be able to end", "set it to OnFailure or Never");
            }
            (kind @ (WorkloadKind::DaemonSet | WorkloadKind::Deployment), Some(policy))
                if policy != Restart::Always =>
            {
                let help = "remove this line, or use a Job or a Pod";
                field.error(format_args!("a {kind:?}'s pod always restarts"), help);
            }
            _ => {}
        }
        policy.unwrap_or(Restart::Always)
    }

    fn pull_secrets(&self, list: &Field<'a>) -> Vec<Keyring> {
        list.objects().filter_map(|secret| self.pull_secret(&secret.get("name"))).collect()
    }

    /// Accounts for `bytes` that `field` is about to copy, and says whether it may.
    fn afford(&self, bytes: usize, field: &Field<'_>) -> bool {
        let copied = &self.translator.copied;
        copied.set(copied.get().saturating_add(bytes));
        let within = copied.get() <= MAX_COPIED_MIB << 20;
        if !within {
            let message = format!("variables and files come to more than {MAX_COPIED_MIB} MiB");
            field.error(message, "keep large data in a hostPath volume");
        }
        within
    }
}

/// The fields of a `PodSpec` that concern a cluster, or that podrun cannot honour.
fn cluster_fields(spec: &Object<'_>) {
    spec.no_effect(&[
        "activeDeadlineSeconds",
        "affinity",
        "ephemeralContainers",
        "nodeName",
        "nodeSelector",
        "readinessGates",
        "resourceClaims",
        "schedulingGates",
        "subdomain",
        "tolerations",
        "topologySpreadConstraints",
    ]);
    spec.no_effect_unless(&[
        ("preemptionPolicy", "PreemptLowerPriority"),
        ("priority", "0"),
        ("schedulerName", "default-scheduler"),
        ("serviceAccount", "default"),
        ("serviceAccountName", "default"),
        ("setHostnameAsFQDN", "false"),
    ]);
    // There are no Services to link to.
    spec.get("enableServiceLinks").boolean();
    let token = spec.get("automountServiceAccountToken");
    if token.is_true() {
        token.has_no_effect("automountServiceAccountToken");
    }
    let users = spec.get("hostUsers");
    if users.boolean() == Some(false) {
        let help = "remove it, and set `runAsUser` to a user other than root";
        users.error("is not supported: podrun makes no user namespaces", help);
    }
    let class = spec.get("runtimeClassName");
    if class.text().is_some_and(|name| !["runc", "crun", "podrun"].contains(&name)) {
        let help = "remove it if an ordinary container will do";
        class.error("is not supported: podrun runs containers in one way only", help);
    }
    let system = spec.get("os").object().require("name");
    if system.text().is_some_and(|name| name != "linux") {
        system.error("is not supported: podrun runs only Linux pods", "leave this pod out");
    }
}

fn grace(field: &Field<'_>) -> Duration {
    let seconds = field.integer(i64::MIN..=i32::MAX.into()).unwrap_or(30);
    // Kubernetes reads a negative period as one second.
    Duration::from_secs(seconds.try_into().unwrap_or(1))
}

fn pid_namespace(spec: &Object<'_>) -> PidNamespace {
    let shared = spec.get("shareProcessNamespace");
    match (spec.get("hostPID").is_true(), shared.is_true()) {
        (true, both) => {
            if both {
                shared.reject("cannot go with `hostPID`", "keep one of them");
            }
            PidNamespace::Host
        }
        (false, true) => PidNamespace::Pod,
        (false, false) => PidNamespace::Own,
    }
}

/// Notes an error at `field` if `value` has been seen before, and says whether it is new.
fn is_new<T: Ord>(seen: &mut BTreeSet<T>, value: T, field: &Field<'_>) -> bool {
    let new = seen.insert(value);
    if !new {
        field.error("is used twice", "change or remove one of them");
    }
    new
}
