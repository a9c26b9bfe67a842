//! `LinuxContainerSecurityContext`.

use k8s_cri::v1::security_profile::ProfileType;
use k8s_cri::v1::{self, LinuxContainerSecurityContext as Context};
use podrun_runtime::Result;
use podrun_runtime::spec::{
    AppArmor, Capabilities, Capability, Id, Isolation, Seccomp, Security, User,
};

use super::{Surroundings, absolute, filled, invalid, known, refuse_selinux, text, within};
use crate::cri::apparmor::{self, Support};

pub(super) fn user(context: &Context) -> Result<User> {
    // The kernel reads the largest id as "leave it as it is", which here would be root.
    let id = |value: i64, field| {
        let id = u32::try_from(value).ok().filter(|&id| id < u32::MAX);
        id.ok_or_else(|| invalid(field, format_args!("{value} is out of range")))
    };
    let user = match (context.run_as_user, text(&context.run_as_username, "run_as_username")?) {
        (None, "") => None,
        (None, name) => Some(Id::Name(name.to_owned())),
        (Some(uid), "") => Some(Id::Number(id(uid.value, "run_as_user")?)),
        (Some(_), _) => return Err(invalid("run_as_username", "run_as_user is set too")),
    };
    let group = match context.run_as_group {
        None => None,
        Some(gid) if user.is_some() => Some(Id::Number(id(gid.value, "run_as_group")?)),
        Some(_) => return Err(invalid("run_as_group", "it needs run_as_user or run_as_username")),
    };
    let groups = context.supplemental_groups.iter().map(|&gid| id(gid, "supplemental_groups"));
    let policy: v1::SupplementalGroupsPolicy =
        known(context.supplemental_groups_policy, "supplemental_groups_policy")?;
    Ok(User {
        user,
        group,
        groups: groups.collect::<Result<_>>()?,
        merge_image_groups: policy == v1::SupplementalGroupsPolicy::Merge,
        ..User::default()
    })
}

/// A kubelet sends capabilities, a seccomp profile and masked paths for a privileged container
/// too, and expects them to have no effect.
pub(super) fn security(context: &Context, around: &Surroundings<'_>) -> Result<Security> {
    refuse_selinux(context.selinux_options.as_ref())?;
    let common = Security {
        apparmor: apparmor(context, &around.host.apparmor)?,
        no_new_privileges: context.no_new_privs,
        read_only_root: context.readonly_rootfs,
        ..Security::default()
    };
    let confined = Security {
        capabilities: capabilities(&context.capabilities.clone().unwrap_or_default())
            .map_err(within("capabilities"))?,
        seccomp: seccomp(context)?,
        masked_paths: paths(&context.masked_paths, "masked_paths")?,
        read_only_paths: paths(&context.readonly_paths, "readonly_paths")?,
        ..common.clone()
    };
    match (context.privileged, around.sandbox.privileged) {
        (false, _) => Ok(confined),
        (true, true) => Ok(Security { isolation: Isolation::Privileged, ..common }),
        (true, false) => Err(invalid("privileged", "the sandbox is not privileged")),
    }
}

/// A client that lists nothing gets podrun's own list. A kubelet means "unmasked" by that only in
/// a user namespace.
fn paths(paths: &[String], field: &str) -> Result<Option<Vec<String>>> {
    paths.iter().try_for_each(|path| absolute(path, field).map(drop))?;
    Ok((!paths.is_empty()).then(|| paths.to_vec()))
}

fn capabilities(asked: &v1::Capability) -> Result<Capabilities> {
    let is_all = |name: &String| name.eq_ignore_ascii_case("ALL");
    let list = |names: &[String], field| -> Result<Vec<Capability>> {
        let named = names.iter().filter(|name| !is_all(name));
        named
            .map(|name| {
                capability(name)
                    .ok_or_else(|| invalid(field, format_args!("{name:?} is no capability")))
            })
            .collect()
    };
    if asked.add_ambient_capabilities.iter().any(is_all) {
        return Err(invalid("add_ambient_capabilities", "each must be named, not ALL"));
    }
    Ok(Capabilities {
        add_all: asked.add_capabilities.iter().any(is_all),
        drop_all: asked.drop_capabilities.iter().any(is_all),
        add: list(&asked.add_capabilities, "add_capabilities")?,
        drop: list(&asked.drop_capabilities, "drop_capabilities")?,
        ambient: list(&asked.add_ambient_capabilities, "add_ambient_capabilities")?,
    })
}

fn capability(name: &str) -> Option<Capability> {
    let name = name.to_uppercase();
    name.strip_prefix("CAP_").unwrap_or(&name).parse().ok()
}

/// A seccomp or AppArmor profile, as a client names it.
enum Profile<'a> {
    Unset,
    Default,
    Unconfined,
    Localhost(&'a str),
}

/// Reads the field `new`, or failing that the deprecated text field `old`.
fn profile<'a>(
    (new, field): (Option<&'a v1::SecurityProfile>, &str),
    (old, old_field): (&'a str, &str),
) -> Result<Profile<'a>> {
    let Some(new) = new else {
        return match (old, old.strip_prefix("localhost/")) {
            ("", _) => Ok(Profile::Unset),
            ("runtime/default" | "docker/default", _) => Ok(Profile::Default),
            ("unconfined", _) => Ok(Profile::Unconfined),
            (_, Some(name)) => filled(name, old_field).map(Profile::Localhost),
            (_, None) => Err(invalid(old_field, format_args!("{old:?} is no profile"))
                .with_help("write runtime/default, unconfined or localhost/NAME")),
        };
    };
    let name = new.localhost_ref.strip_prefix("localhost/").unwrap_or(&new.localhost_ref);
    match known(new.profile_type, "profile_type").map_err(within(field))? {
        ProfileType::Localhost => filled(name, "localhost_ref").map(Profile::Localhost),
        _ if !name.is_empty() => Err(invalid("localhost_ref", "profile_type is not Localhost")),
        ProfileType::RuntimeDefault => Ok(Profile::Default),
        ProfileType::Unconfined => Ok(Profile::Unconfined),
    }
    .map_err(within(field))
}

#[expect(deprecated, reason = "older clients send only the text field")]
fn seccomp(context: &Context) -> Result<Seccomp> {
    let old = (context.seccomp_profile_path.as_str(), "seccomp_profile_path");
    Ok(match profile((context.seccomp.as_ref(), "seccomp"), old)? {
        Profile::Unset | Profile::Unconfined => Seccomp::Unconfined,
        Profile::Default => Seccomp::Default,
        Profile::Localhost(path) => Seccomp::Profile(absolute(path, "seccomp.localhost_ref")?),
    })
}

/// Unlike seccomp's, an unset profile is the default one, where the host can apply it.
#[expect(deprecated, reason = "older clients send only the text field")]
fn apparmor(context: &Context, support: &Support) -> Result<AppArmor> {
    let old = (context.apparmor_profile.as_str(), "apparmor_profile");
    match (profile((context.apparmor.as_ref(), "apparmor"), old)?, support) {
        (Profile::Localhost(name), _) => Ok(AppArmor::Profile(name.to_owned())),
        _ if context.privileged => Ok(AppArmor::Unconfined),
        (Profile::Unset | Profile::Default, Support::Loaded) => {
            Ok(AppArmor::Profile(apparmor::DEFAULT.into()))
        }
        (Profile::Default, Support::Broken(error)) => Err(error.clone().about("apparmor")),
        _ => Ok(AppArmor::Unconfined),
    }
}
