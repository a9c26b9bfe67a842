//! The table of the flags that every command takes.
//!
//! It has three readers: clap, the configuration file, and the scanner of rkt's grammar, which
//! avoids the time that building clap's tree takes.

use podrun_runtime::image::SignatureRule;
use podrun_runtime::{Error, Result};

use super::duration;
use super::flag::{Flag, Value};
use super::options::{DryRun, Options};
use super::value::{absolute_path, boolean, file, log_level, not_empty, path};

/// The global flag with this name, which has no dashes.
pub(crate) fn named(name: &str) -> Option<&'static Flag> {
    ALL.iter().find(|flag| flag.name == name)
}

/// Every global flag, in the order of the help.
pub(crate) const ALL: &[Flag] = &[
    Flag {
        name: "dir",
        value: Value::One("DIR"),
        help: "The data directory [env: PODRUN_DIR] [default: /var/lib/podrun]",
        apply: |options, text| {
            options.dir = Some(path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "config",
        value: Value::One("FILE"),
        help: "Settings, with these flags' names as keys [default: /etc/podrun/config.toml]",
        apply: |options, text| {
            options.config = Some(path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "debug",
        value: Value::Switch("BOOL"),
        help: "Print the time that each phase of a start takes",
        apply: |options, text| {
            options.debug = boolean(text)?;
            Ok(())
        },
    },
    Flag {
        name: "log-level",
        value: Value::One("LEVEL"),
        help: "How much podrun tells of its own work: error, warn, info or debug [default: info]",
        apply: |options, text| {
            options.log_level = Some(log_level(text)?);
            Ok(())
        },
    },
    Flag {
        name: "dry-run",
        value: Value::Switch("json"),
        help: "Show what would be done, and change nothing",
        apply: |options, text| {
            options.dry_run = DryRun::parse(text)?;
            Ok(())
        },
    },
    Flag {
        name: "cni-conf-dir",
        value: Value::List("DIR"),
        help: "Network configurations [default: /etc/podrun/net.d,/etc/rkt/net.d,/etc/cni/net.d; \
               for the CRI, /etc/cni/net.d,/etc/podrun/net.d]",
        apply: |options, text| {
            options.cni.conf_dirs.push(path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "cni-bin-dir",
        value: Value::List("DIR"),
        help: "Network plugins [default: /opt/cni/bin,/usr/lib/cni,/usr/libexec/cni]",
        apply: |options, text| {
            options.cni.bin_dirs.push(path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "host-paths-allowed",
        value: Value::List("PATH"),
        help: "Policy: host paths that pods may mount",
        apply: |options, text| {
            options.policy.host_paths_allowed.push(absolute_path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "host-path-prefixes-allowed",
        value: Value::List("PATH"),
        help: "Policy: host paths that pods may mount, with everything beneath them",
        apply: |options, text| {
            options.policy.host_path_prefixes_allowed.push(absolute_path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "host-automounts",
        value: Value::List("PATH"),
        help: "Policy: host paths that every container gets",
        apply: |options, text| {
            options.policy.host_automounts.push(absolute_path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "enforced-docker-registry",
        value: Value::One("HOST"),
        help: "Policy: the one registry that images may come from",
        apply: |options, text| {
            options.policy.enforced_docker_registry = Some(not_empty(text)?.into());
            Ok(())
        },
    },
    Flag {
        name: "allow-privileged",
        value: Value::Switch("BOOL"),
        help: "Policy: allow privileged containers [default: true, unless paths or users are restricted]",
        apply: |options, text| {
            options.policy.allow_privileged = Some(boolean(text)?);
            Ok(())
        },
    },
    Flag {
        name: "run-as-user",
        value: Value::List("NAMESPACE=UID"),
        help: "Policy: the user that the containers of a Kubernetes namespace run as",
        apply: run_as_user,
    },
    Flag {
        name: "insecure-options",
        value: Value::One("LIST"),
        help: "Checks to turn off: tls, http, capabilities, paths, seccomp, all-fetch, all-run, all",
        apply: |options, text| {
            options.insecure = text.parse()?;
            Ok(())
        },
    },
    Flag {
        name: "trust-keys-from-https",
        value: Value::Switch("BOOL"),
        help: "No effect: images are checked against their digests",
        apply: |options, text| {
            options.trust_keys = boolean(text)?;
            Ok(())
        },
    },
    Flag {
        name: "system-config",
        value: Value::One("DIR"),
        help: "rkt's vendor directory, whose auth.d is read [default: /usr/lib/rkt]",
        apply: |options, text| {
            options.system_config = Some(path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "local-config",
        value: Value::One("DIR"),
        help: "rkt's configuration directory, whose auth.d and net.d are read [default: /etc/rkt]",
        apply: |options, text| {
            options.local_config = Some(path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "user-config",
        value: Value::One("DIR"),
        help: "A second such directory, which comes first",
        apply: |options, text| {
            options.user_config = Some(path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "registry-mirror",
        value: Value::List("HOST=URL"),
        help: "Another server for a registry's images. Mirrors are tried in order, then the registry",
        apply: |options, text| {
            options.registries.mirrors.push(text.parse()?);
            Ok(())
        },
    },
    Flag {
        name: "registry-ca",
        value: Value::List("FILE"),
        help: "Certificate authorities to trust for registries, besides the host's",
        apply: |options, text| {
            options.registries.ca_files.push(file(text)?);
            Ok(())
        },
    },
    Flag {
        name: "registry-auth",
        value: Value::List("FILE"),
        help: "Credentials in Docker's format, searched before Podman's, Docker's and rkt's files",
        apply: |options, text| {
            options.registries.auth_files.push(file(text)?);
            Ok(())
        },
    },
    Flag {
        name: "registry-timeout",
        value: Value::One("TIME"),
        help: "How long a registry may send nothing [default: 30s]",
        apply: registry_timeout,
    },
    Flag {
        name: "registry-certs-dir",
        value: Value::List("DIR"),
        help: "Each registry's hosts.toml and certificates [default: the certs.d of containerd, Docker and Podman]",
        apply: |options, text| {
            options.store.certs_dirs.push(path(text)?);
            Ok(())
        },
    },
    Flag {
        name: "require-signature",
        value: Value::List("SCOPE=KEY.pub"),
        help: "Run the images of a registry, or of a path in one, only if cosign signed them with this key",
        apply: |options, text| {
            options.store.signature_rules.push(SignatureRule::with_key(text)?);
            Ok(())
        },
    },
    Flag {
        name: "require-identity",
        value: Value::List("SCOPE=ISSUER=IDENTITY"),
        help: "The same for keyless signatures. The identity may end in *",
        apply: |options, text| {
            options.store.signature_rules.push(SignatureRule::with_identity(text)?);
            Ok(())
        },
    },
    Flag {
        name: "trusted-root",
        value: Value::One("FILE"),
        help: "Sigstore's trusted root, for keyless signatures [default: /etc/podrun/trusted_root.json]",
        apply: |options, text| {
            options.store.trusted_root = Some(file(text)?);
            Ok(())
        },
    },
    Flag {
        name: "preload",
        value: Value::List("FILE|DIR"),
        help: "Image archives to import once, besides those in the data directory's preload",
        apply: |options, text| {
            options.store.preload.push(path(text)?);
            Ok(())
        },
    },
];

fn run_as_user(options: &mut Options, text: &str) -> Result<()> {
    let Some((namespace, uid)) = namespace_and_uid(text) else {
        return Err(Error::invalid(format!("{text:?} is not NAMESPACE=UID"))
            .with_help("give the user by number, as in tools=1000"));
    };
    let earlier = options.policy.run_as_user.insert(namespace.to_owned(), uid);
    if let Some(other) = earlier
        && other != uid
    {
        return Err(Error::invalid(format!("{namespace} is given two users, {other} and {uid}")));
    }
    Ok(())
}

fn namespace_and_uid(text: &str) -> Option<(&str, u32)> {
    let (namespace, uid) = text.split_once('=')?;
    if namespace.is_empty() {
        return None;
    }
    Some((namespace, uid.parse().ok()?))
}

fn registry_timeout(options: &mut Options, text: &str) -> Result<()> {
    let timeout = duration::parse(text)?;
    if timeout.is_zero() {
        return Err(Error::invalid("the time must be more than zero"));
    }
    options.registries.stall_timeout = Some(timeout);
    Ok(())
}
