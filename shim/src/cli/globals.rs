//! The flags that every command takes.
//!
//! One table describes them to three readers: clap, the scanner of rkt's grammar, which cannot
//! afford to build clap's tree, and the configuration file.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command};
use podrun_runtime::{Error, Result};

use super::image;
use super::installation::{DryRun, Options};

/// One global flag.
#[derive(Debug)]
pub(crate) struct Flag {
    /// Without its dashes. This is also its key in the configuration file.
    pub(crate) name: &'static str,
    pub(crate) value: Value,
    pub(crate) help: &'static str,
    /// Takes one value, or one item of a list.
    pub(crate) apply: fn(&mut Options, &str) -> Result<()>,
}

/// What follows a flag's name. The text is the value's name in the help.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    /// Nothing, which means `true`, or `=` and a word.
    Switch(&'static str),
    /// One value. A repeat replaces it.
    One(&'static str),
    /// Items separated by commas. A repeat adds to them.
    List(&'static str),
}

impl Flag {
    /// Whether the next word is the flag's value, when no `=` gives one.
    pub(crate) fn takes_word(&self) -> bool {
        !matches!(self.value, Value::Switch(_))
    }

    /// Applies a value as it is written on a command line.
    pub(super) fn apply_text(&self, options: &mut Options, text: &str) -> Result<()> {
        match self.value {
            // An empty list must not read as a list of one empty item, or as no setting at all.
            Value::List(_) => text.split(',').try_for_each(|item| (self.apply)(options, item)),
            Value::Switch(_) | Value::One(_) => (self.apply)(options, text),
        }
    }

    fn arg(&self) -> Arg {
        let arg = Arg::new(format!("global-{}", self.name))
            .long(self.name)
            .help(self.help)
            .help_heading("Global options")
            .action(ArgAction::Append);
        match self.value {
            Value::Switch(name) => arg
                .value_name(name)
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true"),
            Value::One(name) | Value::List(name) => arg.value_name(name),
        }
    }
}

const FLAGS: &[Flag] = &[
    Flag {
        name: "dir",
        value: Value::One("DIR"),
        help: "The data directory [env: PODRUN_DIR] [default: /var/lib/podrun]",
        apply: |options, text| path(text).map(|dir| options.dir = Some(dir)),
    },
    Flag {
        name: "config",
        value: Value::One("FILE"),
        help: "Settings, with these flags' names as keys [default: /etc/podrun/config.toml]",
        apply: |options, text| path(text).map(|file| options.config = Some(file)),
    },
    Flag {
        name: "debug",
        value: Value::Switch("BOOL"),
        help: "Print the time that each phase of a start takes",
        apply: |options, text| boolean(text).map(|on| options.debug = on),
    },
    Flag {
        name: "dry-run",
        value: Value::Switch("json"),
        help: "Show what would be done, and change nothing",
        apply: |options, text| DryRun::parse(text).map(|format| options.dry_run = format),
    },
    Flag {
        name: "cni-conf-dir",
        value: Value::List("DIR"),
        help: "Network configurations [default: /etc/podrun/net.d,/etc/rkt/net.d,/etc/cni/net.d]",
        apply: |options, text| path(text).map(|dir| options.cni.conf_dirs.push(dir)),
    },
    Flag {
        name: "cni-bin-dir",
        value: Value::List("DIR"),
        help: "Network plugins [default: /opt/cni/bin,/usr/lib/cni,/usr/libexec/cni]",
        apply: |options, text| path(text).map(|dir| options.cni.bin_dirs.push(dir)),
    },
    Flag {
        name: "host-paths-allowed",
        value: Value::List("PATH"),
        help: "Policy: host paths that pods may mount",
        apply: |options, text| absolute(text).map(|p| options.policy.host_paths_allowed.push(p)),
    },
    Flag {
        name: "host-path-prefixes-allowed",
        value: Value::List("PATH"),
        help: "Policy: host paths that pods may mount, with everything beneath them",
        apply: |options, text| {
            absolute(text).map(|path| options.policy.host_path_prefixes_allowed.push(path))
        },
    },
    Flag {
        name: "host-automounts",
        value: Value::List("PATH"),
        help: "Policy: host paths that every container gets",
        apply: |options, text| absolute(text).map(|path| options.policy.host_automounts.push(path)),
    },
    Flag {
        name: "enforced-docker-registry",
        value: Value::One("HOST"),
        help: "Policy: the one registry that images may come from",
        apply: |options, text| {
            not_empty(text).map(|host| options.policy.enforced_docker_registry = Some(host.into()))
        },
    },
    Flag {
        name: "allow-privileged",
        value: Value::Switch("BOOL"),
        help: "Policy: allow privileged containers [default: true, unless paths are restricted]",
        apply: |options, text| boolean(text).map(|on| options.policy.allow_privileged = Some(on)),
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
        apply: |options, text| text.parse().map(|insecure| options.insecure = insecure),
    },
    Flag {
        name: "trust-keys-from-https",
        value: Value::Switch("BOOL"),
        help: "No effect: images are checked against their digests",
        apply: |options, text| boolean(text).map(|on| options.trust_keys = on),
    },
    Flag {
        name: "system-config",
        value: Value::One("DIR"),
        help: "rkt's vendor directory, whose auth.d is read [default: /usr/lib/rkt]",
        apply: |options, text| path(text).map(|dir| options.system_config = Some(dir)),
    },
    Flag {
        name: "local-config",
        value: Value::One("DIR"),
        help: "rkt's configuration directory, whose auth.d and net.d are read [default: /etc/rkt]",
        apply: |options, text| path(text).map(|dir| options.local_config = Some(dir)),
    },
    Flag {
        name: "user-config",
        value: Value::One("DIR"),
        help: "A second such directory, which comes first",
        apply: |options, text| path(text).map(|dir| options.user_config = Some(dir)),
    },
];

/// The global flags as they were typed, in order. [`Globals::load`] gives them their meaning.
#[derive(Clone, Debug, Default)]
pub(crate) struct Globals {
    pub(super) given: Vec<(&'static Flag, String)>,
}

impl Globals {
    /// Every global flag.
    pub(crate) fn flags() -> impl Iterator<Item = &'static Flag> {
        FLAGS.iter().chain(image::FLAGS)
    }

    /// The global flag with this name, which has no dashes.
    pub(crate) fn flag(name: &str) -> Option<&'static Flag> {
        Self::flags().find(|flag| flag.name == name)
    }

    /// Checks and notes one use of a flag.
    pub(crate) fn set(&mut self, flag: &'static Flag, value: Option<&str>) -> Result<()> {
        let value = match (value, flag.takes_word()) {
            (Some(value), _) => value,
            (None, false) => "true",
            (None, true) => return Err(Error::invalid(format!("--{} needs a value", flag.name))),
        };
        flag.apply_text(&mut Options::default(), value)
            .map_err(|error| error.about(format_args!("--{}", flag.name)))?;
        self.given.push((flag, value.to_owned()));
        Ok(())
    }

    /// The flags as words, for another podrun.
    pub(crate) fn words(&self) -> Vec<String> {
        self.given.iter().map(|(flag, value)| format!("--{}={value}", flag.name)).collect()
    }

    /// Lets the flags stand after each subcommand of `command` too. Clap's own global arguments
    /// would do, but that they drop a list's earlier items when it goes on after a subcommand.
    pub(crate) fn allow_beneath(command: Command) -> Command {
        command.mut_subcommands(|subcommand| {
            Self::allow_beneath(subcommand).args(Self::flags().map(|flag| flag.arg().hide(true)))
        })
    }
}

impl clap::Args for Globals {
    fn augment_args(command: Command) -> Command {
        command.args(Self::flags().map(Flag::arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Globals {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut globals = Self::default();
        globals.update_from_arg_matches(matches)?;
        Ok(globals)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for level in std::iter::successors(Some(matches), |level| Some(level.subcommand()?.1)) {
            for flag in Self::flags() {
                let values = level.try_get_many::<String>(&format!("global-{}", flag.name));
                for value in values.ok().flatten().into_iter().flatten() {
                    self.set(flag, Some(value)).map_err(|error| {
                        clap::Error::raw(
                            clap::error::ErrorKind::InvalidValue,
                            format!("{error:#}\n"),
                        )
                    })?;
                }
            }
        }
        Ok(())
    }
}

/// A boolean in any of the spellings that rkt took.
pub(crate) fn boolean(text: &str) -> Result<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => {
            Err(Error::invalid(format!("{text:?} is not a boolean"))
                .with_help("write true or false"))
        }
    }
}

/// A path, made absolute, since a supervisor has another working directory.
pub(crate) fn path(text: &str) -> Result<PathBuf> {
    std::path::absolute(not_empty(text)?)
        .map_err(|error| Error::invalid(format!("cannot tell where {text:?} is: {error}")))
}

fn absolute(text: &str) -> Result<PathBuf> {
    match not_empty(text)?.starts_with('/') {
        true => Ok(text.into()),
        false => Err(Error::invalid(format!("{text:?} is not an absolute path"))),
    }
}

fn not_empty(text: &str) -> Result<&str> {
    match text {
        "" => Err(Error::invalid("the value is empty").with_help("give one, or leave it out")),
        _ => Ok(text),
    }
}

fn run_as_user(options: &mut Options, text: &str) -> Result<()> {
    let pair = text.split_once('=').filter(|(namespace, _)| !namespace.is_empty());
    let Some((namespace, Ok(uid))) = pair.map(|(namespace, uid)| (namespace, uid.parse())) else {
        return Err(Error::invalid(format!("{text:?} is not NAMESPACE=UID"))
            .with_help("give the user by number, as in tools=1000"));
    };
    match options.policy.run_as_user.insert(namespace.to_owned(), uid) {
        Some(other) if other != uid => {
            Err(Error::invalid(format!("{namespace} is given two users, {other} and {uid}")))
        }
        _ => Ok(()),
    }
}
