//! The `securityContext` of a pod and of its containers.

use std::collections::BTreeSet;

use podrun_runtime::spec::{
    AppArmor, Capabilities, Capability, Id, Isolation, Name, Sandbox, Seccomp, Security, User,
};
use podrun_runtime::{Error, Result};

use super::container::Member;
use super::{Context, is_new};
use crate::kube::document::{Field, Object};
use crate::kube::names;

/// SELinux types that ask for no confinement, which is what podrun gives.
const UNCONFINED_TYPES: [&str; 3] = ["spc_t", "super_t", "unconfined_t"];

/// The fields that a pod and a container both have. The container's win.
#[derive(Default)]
struct Common {
    user: Option<u32>,
    group: Option<u32>,
    non_root: Option<bool>,
    seccomp: Option<Seccomp>,
    apparmor: Option<AppArmor>,
}

/// What a pod's `securityContext` hands down to its containers.
pub(super) struct PodSecurity {
    common: Common,
    groups: Vec<u32>,
    merge_image_groups: bool,
}

impl PodSecurity {
    /// Reads it, and sets what belongs to the sandbox.
    pub(super) fn read<'a>(
        context: &Context<'a>,
        field: &Field<'a>,
        sandbox: &mut Sandbox,
    ) -> Self {
        let object = field.object();
        object.no_effect(&["seLinuxChangePolicy"]);
        // A pod's own volumes are new, so both policies come to the same.
        object.get("fsGroupChangePolicy").one_of(&[("Always", ()), ("OnRootMismatch", ())]);
        sandbox.fs_group = id(&object.get("fsGroup"));
        let mut seen = BTreeSet::new();
        let sysctls = object.get("sysctls").objects();
        sandbox.sysctls = sysctls.filter_map(|entry| sysctl(&entry, &mut seen)).collect();
        let mut common = Common::read(context, &object, false);
        let annotation = "seccomp.security.alpha.kubernetes.io/pod";
        common.seccomp = common.seccomp.or_else(|| context.annotated(annotation)?.seccomp(context));
        let merge = [("Merge", true), ("Strict", false)];
        Self {
            common,
            groups: object.get("supplementalGroups").list().iter().filter_map(id).collect(),
            merge_image_groups: object.get("supplementalGroupsPolicy").one_of(&merge)
                != Some(false),
        }
    }

    /// One container's confinement and user.
    pub(super) fn container<'a>(
        &self,
        context: &Context<'a>,
        member: &Member<'a>,
    ) -> (Security, User) {
        let object = member.object.get("securityContext").object();
        let privileged = object.get("privileged").is_true();
        let name = member.name.as_ref().map_or("", Name::as_str);
        let common = Common::read(context, &object, privileged).or_annotated(context, name);
        let common = common.or(&self.common);
        let escalation = object.get("allowPrivilegeEscalation");
        let no_new_privileges = escalation.boolean() == Some(false);
        if privileged && no_new_privileges {
            escalation.error("cannot be false in a privileged container", "remove one of the two");
        }
        if common.non_root == Some(true) && common.user == Some(0) {
            let message = "has both `runAsNonRoot: true` and `runAsUser: 0`";
            object.field().reject(message, "change one of them");
        }
        let unmasked = object.get("procMount").one_of(&[("Default", false), ("Unmasked", true)]);
        let paths = (unmasked == Some(true)).then(Vec::new);
        let security = Security {
            isolation: if privileged { Isolation::Privileged } else { Isolation::Default },
            capabilities: capabilities(&object.get("capabilities"), privileged),
            seccomp: common.seccomp.unwrap_or_default(),
            apparmor: common.apparmor.unwrap_or_default(),
            no_new_privileges,
            read_only_root: object.get("readOnlyRootFilesystem").is_true(),
            masked_paths: paths.clone(),
            read_only_paths: paths,
            ..Security::default()
        };
        let user = User {
            user: common.user.map(Id::Number),
            group: common.group.map(Id::Number),
            groups: self.groups.clone(),
            merge_image_groups: self.merge_image_groups,
            non_root: common.non_root == Some(true),
            ..User::default()
        };
        (security, user)
    }
}

impl Common {
    fn read<'a>(context: &Context<'a>, object: &Object<'a>, privileged: bool) -> Self {
        object.no_effect(&["windowsOptions"]);
        selinux(&object.get("seLinuxOptions"), privileged);
        let profile = |key| Profile::read(&object.get(key));
        Self {
            user: id(&object.get("runAsUser")),
            group: id(&object.get("runAsGroup")),
            non_root: object.get("runAsNonRoot").boolean(),
            seccomp: profile("seccompProfile").and_then(|profile| profile.seccomp(context)),
            apparmor: profile("appArmorProfile").map(Profile::apparmor),
        }
    }

    /// Takes the profiles that are still unset from the annotations that came before the fields.
    fn or_annotated(self, context: &Context<'_>, container: &str) -> Self {
        let annotated = |group| context.annotated(&format!("container.{group}/{container}"));
        let seccomp = annotated("seccomp.security.alpha.kubernetes.io");
        let apparmor = annotated("apparmor.security.beta.kubernetes.io");
        Self {
            seccomp: self.seccomp.or_else(|| seccomp?.seccomp(context)),
            apparmor: self.apparmor.or_else(|| apparmor.map(Profile::apparmor)),
            ..self
        }
    }

    fn or(self, pod: &Self) -> Self {
        Self {
            user: self.user.or(pod.user),
            group: self.group.or(pod.group),
            non_root: self.non_root.or(pod.non_root),
            seccomp: self.seccomp.or_else(|| pod.seccomp.clone()),
            apparmor: self.apparmor.or_else(|| pod.apparmor.clone()),
        }
    }
}

/// A seccomp or AppArmor profile, with the field that chose it.
enum Profile<'a> {
    RuntimeDefault(Field<'a>),
    Unconfined,
    Localhost(&'a str, Field<'a>),
}

impl<'a> Profile<'a> {
    fn read(field: &Field<'a>) -> Option<Self> {
        let object = field.object();
        let (kind, name) = (object.require("type"), object.get("localhostProfile"));
        let stock = kind.one_of(&[
            ("RuntimeDefault", Some(true)),
            ("Unconfined", Some(false)),
            ("Localhost", None),
        ])?;
        match stock {
            None => Some(Self::Localhost(object.require("localhostProfile").text()?, name)),
            Some(_) if name.has_content() => name.fail("needs `type: Localhost`", "set it"),
            Some(true) => Some(Self::RuntimeDefault(kind)),
            Some(false) => Some(Self::Unconfined),
        }
    }

    fn seccomp(self, context: &Context<'_>) -> Option<Seccomp> {
        Some(match self {
            Self::RuntimeDefault(_) => Seccomp::Default,
            Self::Unconfined => Seccomp::Unconfined,
            Self::Localhost(name, field) => {
                let path = field.accept(names::descending(name))?;
                Seccomp::Profile(context.translator.node.seccomp_dir.join(path))
            }
        })
    }

    fn apparmor(self) -> AppArmor {
        match self {
            Self::RuntimeDefault(field) => {
                let help = "load a profile on the host, and name it as a Localhost profile";
                field.warn("podrun's default is no AppArmor profile", help);
                AppArmor::Unconfined
            }
            Self::Unconfined => AppArmor::Unconfined,
            Self::Localhost(name, _) => AppArmor::Profile(name.to_owned()),
        }
    }
}

impl<'a> Context<'a> {
    /// The profile that an annotation names.
    fn annotated(&self, key: &str) -> Option<Profile<'a>> {
        let field = self.workload.metadata.annotations.get(key)?.clone();
        match field.text()? {
            "runtime/default" | "docker/default" => Some(Profile::RuntimeDefault(field)),
            "unconfined" => Some(Profile::Unconfined),
            other => match other.strip_prefix("localhost/").filter(|name| !name.is_empty()) {
                Some(name) => Some(Profile::Localhost(name, field)),
                None => {
                    field.fail("is no profile", "use runtime/default, unconfined or localhost/NAME")
                }
            },
        }
    }
}

fn id(field: &Field<'_>) -> Option<u32> {
    field.integer(0..=u32::MAX >> 1)
}

fn selinux(field: &Field<'_>, privileged: bool) {
    let options = field.object();
    let [kind, ..] = ["type", "user", "role", "level"].map(|key| options.get(key).text());
    if privileged || kind.is_some_and(|kind| UNCONFINED_TYPES.contains(&kind)) {
        field.has_no_effect("seLinuxOptions");
    } else if field.has_content() {
        let help = "remove it if the pod may run without a label";
        field.reject("is not supported: podrun sets no SELinux labels", help);
    }
}

/// A privileged container has every capability, whatever it lists.
fn capabilities(field: &Field<'_>, privileged: bool) -> Capabilities {
    let object = field.object();
    let list = |key| {
        let items = object.get(key).list();
        let named: Vec<_> = items.iter().filter_map(|item| item.parsed(capability)).collect();
        (named.contains(&None), named.into_iter().flatten().collect())
    };
    let ((add_all, add), (drop_all, drop)) = (list("add"), list("drop"));
    if privileged {
        object.get("drop").has_no_effect("capabilities.drop of a privileged container");
        return Capabilities::default();
    }
    Capabilities { add_all, drop_all, add, drop, ..Capabilities::default() }
}

/// `None` stands for all of them.
fn capability(text: &str) -> Result<Option<Capability>> {
    if text.eq_ignore_ascii_case("ALL") {
        return Ok(None);
    }
    serde_json::from_value(text.to_uppercase().into()).map(Some).map_err(|_| {
        Error::invalid(format!("{text:?} is no capability"))
            .with_help("use a name from capabilities(7), such as NET_ADMIN, or ALL")
    })
}

fn sysctl(entry: &Object<'_>, seen: &mut BTreeSet<String>) -> Option<(String, String)> {
    let value = entry.require("value").text();
    let field = entry.require("name");
    let name = field.parsed(names::word)?;
    // A name may be written with slashes, and then its dots are part of an interface's name.
    let slashed = name.matches(['.', '/']).next() == Some("/");
    let swap = |c| match c {
        '/' if slashed => '.',
        '.' if slashed => '/',
        other => other,
    };
    let name: String = name.chars().map(swap).collect();
    is_new(seen, name.clone(), &field).then_some((name, value?.to_owned()))
}
