//! Images on the command line: the flags about registries, and the one way to get an image.

mod progress;

use std::path::PathBuf;

pub(crate) use podrun_runtime::image::PullPolicy;
use podrun_runtime::image::{Credentials, Image, Keyring, PullOptions, Registries};
use podrun_runtime::{Error, Result};

pub(crate) use self::progress::Reporter;
use super::globals::{Flag, Value, path};
use super::{Installation, duration};

/// The global flags that concern registries.
pub(super) const FLAGS: &[Flag] = &[
    Flag {
        name: "registry-mirror",
        value: Value::List("HOST=URL"),
        help: "Another server for a registry's images. Mirrors are tried in order, then the registry",
        apply: |options, text| text.parse().map(|mirror| options.registries.mirrors.push(mirror)),
    },
    Flag {
        name: "registry-ca",
        value: Value::List("FILE"),
        help: "Certificate authorities to trust for registries, besides the host's",
        apply: |options, text| file(text).map(|file| options.registries.ca_files.push(file)),
    },
    Flag {
        name: "registry-auth",
        value: Value::List("FILE"),
        help: "Credentials in Docker's format, searched before Podman's, Docker's and rkt's files",
        apply: |options, text| file(text).map(|file| options.registries.auth_files.push(file)),
    },
    Flag {
        name: "registry-timeout",
        value: Value::One("TIME"),
        help: "How long a registry may send nothing [default: 30s]",
        apply: |options, text| match duration::parse(text)? {
            time if time.is_zero() => Err(Error::invalid("the time must be more than zero")),
            time => {
                options.registries.stall_timeout = Some(time);
                Ok(())
            }
        },
    },
];

fn file(text: &str) -> Result<PathBuf> {
    Some(path(text)?)
        .filter(|path| !path.is_dir())
        .ok_or_else(|| Error::invalid(format!("{text} is a directory")))
}

/// How to get one image.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pull {
    pub(crate) policy: PullPolicy,
    /// They displace all others.
    pub(crate) credentials: Option<Credentials>,
    pub(crate) secrets: Vec<Keyring>,
}

/// The image with this name, pulled if `pull` says so.
pub(crate) fn get(installation: &Installation, name: &str, pull: &Pull) -> Result<Image> {
    let runtime = &installation.runtime;
    runtime.settings().policy.admit_image(name)?;
    let store = runtime.images()?;
    if pull.policy != PullPolicy::Update
        && let Some(image) = store.find(name)?
    {
        return Ok(image);
    }
    if pull.policy != PullPolicy::Never || name.starts_with(['/', '.']) || name.ends_with(".aci") {
        runtime.create()?;
    }
    let (reporter, registries): (_, &Registries) =
        (Reporter::new(name, true), &installation.registries);
    let options = PullOptions {
        policy: pull.policy,
        registries,
        credentials: pull.credentials.as_ref(),
        secrets: &pull.secrets,
        progress: &|progress| reporter.show(progress),
    };
    store.get(name, options)
}
