//! Requests in the core's words. Nothing here touches the host.
//!
//! Every error starts with the path of its field, such as `config.mounts[1].host_path: `. A
//! function names the fields of its own argument, and its caller adds the rest with [`within`].

mod container;
mod mounts;
pub(super) mod resources;
mod sandbox;
mod security;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::path::PathBuf;

use k8s_cri::v1;
use podrun_runtime::{Context, Error, ErrorKind, Result};

pub(super) use self::container::{Surroundings, container};
pub(super) use self::sandbox::sandbox;
use super::apparmor;

/// The names of the one runtime handler.
pub(super) const HANDLERS: [&str; 2] = ["", "podrun"];

/// What translation needs to know of the machine.
pub(super) struct Host {
    pub(super) name: String,
    pub(super) driver: CgroupDriver,
    pub(super) apparmor: apparmor::Support,
}

/// How the kubelet makes cgroups, and so how it names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum CgroupDriver {
    Systemd,
    Cgroupfs,
}

impl CgroupDriver {
    pub(super) fn choose(flag: Option<Self>, has_systemd: bool) -> Result<Self> {
        match (flag, has_systemd) {
            (Some(Self::Systemd), false) => {
                Err(Error::invalid("--cgroup-driver: systemd does not run this host")
                    .with_help("use cgroupfs"))
            }
            (Some(driver), _) => Ok(driver),
            (None, true) => Ok(Self::Systemd),
            (None, false) => Ok(Self::Cgroupfs),
        }
    }
}

/// Makes an error's field a part of `parent`.
pub(super) fn within(parent: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| {
        let nested = Error::new(error.kind(), format!("{parent}.{error}"));
        error.help().into_iter().fold(nested, Error::with_help)
    }
}

/// Translates each item of the repeated field `field`.
fn each<T, U>(items: &[T], field: &str, translate: impl Fn(&T) -> Result<U>) -> Result<Vec<U>> {
    let items = items.iter().enumerate();
    items.map(|(at, item)| translate(item).map_err(within(format!("{field}[{at}]")))).collect()
}

fn invalid(field: &str, cause: impl Display) -> Error {
    Error::invalid(format!("{field}: {cause}"))
}

/// Fails if the client has `asked` for a feature that podrun lacks.
fn refuse(asked: bool, field: &str, feature: &str) -> Result<()> {
    match asked {
        true => {
            Err(Error::new(ErrorKind::Unsupported, format!("{field}: podrun has no {feature}")))
        }
        false => Ok(()),
    }
}

pub(super) fn required<T>(value: Option<T>, field: &str) -> Result<T> {
    value.ok_or_else(|| invalid(field, "it is missing"))
}

/// Text that will reach the kernel, which would end it at a NUL.
fn text<'a>(value: &'a str, field: &str) -> Result<&'a str> {
    match value.contains('\0') {
        true => Err(invalid(field, "it holds a NUL character")),
        false => Ok(value),
    }
}

fn filled<'a>(value: &'a str, field: &str) -> Result<&'a str> {
    match value.is_empty() {
        true => Err(invalid(field, "it is empty")),
        false => text(value, field),
    }
}

fn absolute(value: &str, field: &str) -> Result<PathBuf> {
    match filled(value, field)?.starts_with('/') {
        true => Ok(value.into()),
        false => Err(invalid(field, format_args!("{value:?} is not an absolute path"))),
    }
}

pub(super) fn words(words: Vec<String>, field: &str) -> Result<Vec<String>> {
    words.iter().try_for_each(|word| text(word, field).map(drop))?;
    Ok(words)
}

pub(super) fn port(number: i32) -> Result<u16> {
    let port = u16::try_from(number).ok().filter(|&port| port > 0);
    port.ok_or_else(|| Error::invalid(format!("{number} is not from 1 to 65535")))
}

/// An enumeration's value. The generated accessors would read an unknown one as the default.
fn known<T: TryFrom<i32>>(number: i32, field: &str) -> Result<T> {
    T::try_from(number).map_err(|_| invalid(field, format_args!("{number} is not a known value")))
}

fn parsed<T: std::str::FromStr<Err: std::error::Error + 'static>>(
    value: &str,
    field: &str,
) -> Result<T> {
    value.parse().context(|| field).map_err(|error| error.with_kind(ErrorKind::Invalid))
}

/// The namespaces that a sandbox or a container asks for.
struct Modes {
    host_network: bool,
    host_ipc: bool,
    pid: v1::NamespaceMode,
}

impl Modes {
    fn new(options: &v1::NamespaceOption) -> Result<Self> {
        let on_host = |number, field| match known(number, field)? {
            v1::NamespaceMode::Pod => Ok(false),
            v1::NamespaceMode::Node => Ok(true),
            _ => Err(invalid(field, "it must be POD or NODE")),
        };
        let own_users = options.userns_options.as_ref().is_some_and(|users| {
            users.mode() != v1::NamespaceMode::Node
                || !users.uids.is_empty()
                || !users.gids.is_empty()
        });
        refuse(own_users, "userns_options", "user namespaces")?;
        Ok(Self {
            host_network: on_host(options.network, "network")?,
            host_ipc: on_host(options.ipc, "ipc")?,
            pid: known(options.pid, "pid")?,
        })
    }
}

fn refuse_selinux(options: Option<&v1::SeLinuxOption>) -> Result<()> {
    let asked = options.is_some_and(|options| *options != v1::SeLinuxOption::default());
    refuse(asked, "selinux_options", "SELinux labels")
}
