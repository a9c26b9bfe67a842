//! One entry of `containers` or `initContainers`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use podrun_runtime::image::{Keyring, Locator};
use podrun_runtime::spec::{
    Command, Container, Environment, Isolation, Name, PidNamespace, Resources, Restart, Role, Stdio,
};

use super::environment::Variables;
use super::resources::Requirements;
use super::security::PodSecurity;
use super::volumes::Volumes;
use super::{Context, RESTART_POLICIES, is_new, mounts, network, probes};
use crate::cli::image::{Pull, PullPolicy};
use crate::kube::document::{Field, Object};
use crate::kube::names;

/// A container, with the parts already read that the rest of its pod depends on.
pub(super) struct Member<'a> {
    pub(super) object: Object<'a>,
    pub(super) name: Option<Name>,
    pub(super) role: Role,
    pub(super) requirements: Requirements,
    pub(super) ports: Vec<network::ContainerPort<'a>>,
    /// Its cgroup's settings, once the pod's class is known.
    pub(super) resources: Resources,
    pub(super) oom_score_adj: Option<i32>,
    restart: Option<Restart>,
}

/// What a pod hands down to each of its containers.
pub(super) struct Inherited<'a> {
    pub(super) restart: Restart,
    pub(super) grace: Duration,
    pub(super) pid_namespace: PidNamespace,
    pub(super) hostname: String,
    pub(super) pull_secrets: Vec<Keyring>,
    pub(super) security: PodSecurity,
    pub(super) volumes: Volumes<'a>,
}

impl<'a> Member<'a> {
    /// A pod's containers, in starting order.
    pub(super) fn all(spec: &Object<'a>) -> Vec<Self> {
        let apps = spec.require("containers");
        if apps.has_content() && apps.list().iter().any(|item| !item.is_set()) {
            apps.error("has an empty item", "remove the stray `-`");
        }
        let init = spec.get("initContainers").objects().map(|object| (object, true));
        let mut seen = BTreeSet::new();
        (init.chain(apps.objects().map(|object| (object, false))))
            .map(|(object, init)| Self::begin(object, init, &mut seen))
            .collect()
    }

    fn begin(object: Object<'a>, init: bool, seen: &mut BTreeSet<Name>) -> Self {
        let name = object.require("name");
        let restart = object.get("restartPolicy").one_of(RESTART_POLICIES);
        Self {
            name: name.parsed(names::member).inspect(|new| _ = is_new(seen, new.clone(), &name)),
            role: match (init, restart) {
                (false, _) => Role::App,
                (true, Some(Restart::Always)) => Role::Sidecar,
                (true, _) => Role::Init,
            },
            requirements: Requirements::read(&object.get("resources")),
            ports: network::container_ports(&object.get("ports")),
            resources: Resources::default(),
            oom_score_adj: None,
            restart,
            object,
        }
    }

    /// Reads the rest. `members` are all of the pod's.
    pub(super) fn read(
        &self,
        context: &Context<'a>,
        pod: &Inherited<'a>,
        members: &[Self],
    ) -> Option<(Container, Pull)> {
        let object = &self.object;
        self.cluster_fields();
        let (image, pull) = image(object, &pod.pull_secrets);
        let variables = Variables::read(context, self, members);
        let words = |key| variables.expand_all(context, &object.get(key));
        let command = Command { entrypoint: words("command"), args: words("args"), append: false };
        let (security, user) = pod.security.container(context, self);
        let privileged = security.isolation == Isolation::Privileged;
        let mounts = mounts::read(context, self, &pod.volumes, &variables, privileged);
        let restart = self.restart.unwrap_or(match (self.role, pod.restart) {
            (Role::Init, Restart::Always) => Restart::OnFailure,
            (_, policy) => policy,
        });
        let literals = &variables.literals;
        let (lifecycle, stop_signal) = probes::read(context, self, literals, restart, pod.grace);
        let working_dir = object.get("workingDir").text().map(|dir| Path::new("/").join(dir));
        let stdio = Stdio {
            stdin: object.get("stdin").is_true(),
            stdin_once: object.get("stdinOnce").is_true(),
            terminal: object.get("tty").is_true(),
            ..Stdio::default()
        };
        let container = Container {
            command,
            environment: Environment {
                defaults: vec![("HOSTNAME".to_owned(), pod.hostname.clone())],
                overrides: variables.into_pairs(),
            },
            working_dir,
            user,
            mounts,
            security,
            pid_namespace: pod.pid_namespace.clone(),
            resources: self.resources.clone(),
            oom_score_adj: self.oom_score_adj,
            stdio,
            stop_signal,
            lifecycle,
            ..Container::new(self.name.clone()?, image?)
        };
        Some((container, pull))
    }

    fn cluster_fields(&self) {
        self.object.no_effect(&["resizePolicy", "restartPolicyRules"]);
        self.object.no_effect_unless(&[
            ("terminationMessagePath", "/dev/termination-log"),
            ("terminationMessagePolicy", "File"),
        ]);
        self.object.refuse(
            "volumeDevices",
            "there are no persistent volumes without a cluster",
            "mount a hostPath of type BlockDevice",
        );
    }
}

fn image<'a>(container: &Object<'a>, secrets: &[Keyring]) -> (Option<&'a str>, Pull) {
    let field = container.require("image");
    let policy = container.get("imagePullPolicy").one_of(&[
        ("Always", PullPolicy::Update),
        ("IfNotPresent", PullPolicy::New),
        ("Never", PullPolicy::Never),
    ]);
    let default = if is_floating(&field) { PullPolicy::Update } else { PullPolicy::New };
    let policy = policy.unwrap_or(default);
    (field.text(), Pull { policy, secrets: secrets.to_vec(), ..Pull::default() })
}

/// Whether an image goes by the tag `latest`, which Kubernetes pulls at every start.
fn is_floating(image: &Field<'_>) -> bool {
    match image.parsed(str::parse) {
        Some(Locator::Registry(name)) => name.digest().is_none() && name.tag() == Some("latest"),
        Some(Locator::Id(_)) | None => false,
        Some(_) => {
            let help = "store it with `podrun image import FILE --name NAME`, and use that name";
            image.error("a manifest names an image, not a file", help);
            false
        }
    }
}
