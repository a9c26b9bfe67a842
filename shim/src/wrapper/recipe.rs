//! What each wrapper makes of its variables, in every generation of their names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;

use podrun_runtime::{Error, Result};

use super::kubelet;
use crate::rkt::{self, Word};

/// The origin of the words that a wrapper adds.
pub(super) const DEFAULTS: &str = "the wrapper's defaults";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Program {
    Kubelet,
    Etcd,
    Flannel,
}

impl FromStr for Program {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "kubelet" => Ok(Self::Kubelet),
            "etcd" => Ok(Self::Etcd),
            "flannel" => Ok(Self::Flannel),
            _ => Err(Error::invalid(format!("there is no wrapper for {name:?}"))
                .with_help("choose from: kubelet, etcd, flannel")),
        }
    }
}

/// A wrapper's environment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables(pub(crate) BTreeMap<String, String>);

impl Variables {
    pub(crate) fn of_process() -> Result<Self> {
        let mut variables = Self::default();
        for (key, value) in std::env::vars_os() {
            let key = key.to_string_lossy().into_owned();
            match value.into_string() {
                Ok(value) => drop(variables.0.insert(key, value)),
                Err(_) if Self::is_wrappers(&key) => {
                    return Err(Error::invalid(format!("{key} is not UTF-8")));
                }
                Err(_) => {}
            }
        }
        Ok(variables)
    }

    /// Whether a wrapper may read the variable.
    pub(crate) fn is_wrappers(key: &str) -> bool {
        ["RKT", "KUBELET_", "ETCD_", "FLANNEL_"].iter().any(|start| key.starts_with(start))
    }

    /// An empty variable counts as unset.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Cut at white space, as the shell did. Quotes are ordinary characters.
    fn words(&self, key: &'static str) -> Vec<Word> {
        let words = self.get(key).unwrap_or_default().split_ascii_whitespace();
        words.map(|text| Word { text: text.to_owned(), origin: Some(key) }).collect()
    }

    /// A path that can stand in a `--volume`.
    fn path<'a>(&'a self, key: &str, default: Option<&'a str>) -> Result<&'a str> {
        match self.get(key).or(default) {
            Some(path) if path.starts_with('/') && !path.contains(',') => Ok(path),
            Some(path) => Err(Error::invalid(format!(
                "{key}: {path:?} is not an absolute path without a comma"
            ))),
            None => Err(Error::invalid(format!("must set {key}"))),
        }
    }
}

/// A mount that a wrapper adds unless the user has one at its target.
#[derive(Debug)]
pub(crate) struct Preset {
    /// Without the prefix that it gained in 2017.
    name: &'static str,
    pub(crate) source: String,
    target: String,
    options: &'static str,
}

/// Whom etcd runs as.
#[derive(Debug)]
pub(crate) struct Owner {
    pub(super) name: String,
    /// `None` if this host has no such user.
    pub(crate) uid: Option<u32>,
}

#[derive(Debug)]
pub(crate) struct Recipe {
    pub(crate) program: Program,
    global: Vec<Word>,
    /// The user's flags, and then the wrapper's.
    run: Vec<Word>,
    pub(crate) presets: Vec<Preset>,
    pub(crate) image: Word,
    image_flags: Vec<Word>,
    /// Made if they are missing, for `owner`.
    pub(crate) directories: Vec<PathBuf>,
    pub(crate) owner: Option<Owner>,
    pub(crate) deprecations: Vec<String>,
    /// Nothing says where in the image the kubelet is.
    pub(crate) seeks_kubelet: bool,
}

const READ_ONLY: &str = ",readOnly=true";

impl Recipe {
    pub(crate) fn read(program: Program, variables: &Variables) -> Result<Self> {
        let mut recipe = Self {
            program,
            global: variables.words("RKT_GLOBAL_ARGS"),
            run: variables.words("RKT_RUN_ARGS"),
            presets: Vec::new(),
            image: Word::typed(""),
            image_flags: Vec::new(),
            directories: Vec::new(),
            owner: None,
            deprecations: Vec::new(),
            seeks_kubelet: false,
        };
        match program {
            Program::Kubelet => recipe.kubelet(variables)?,
            Program::Etcd => recipe.etcd(variables)?,
            Program::Flannel => recipe.flannel(variables)?,
        }
        let stage1 = variables.words("RKT_STAGE1_ARG");
        if stage1.is_empty() && !recipe.has("--fly") {
            recipe.add_unless("--stage1-", "--stage1-from-dir=stage1-fly.aci");
        }
        recipe.run.extend(stage1);
        Ok(recipe)
    }

    fn kubelet(&mut self, variables: &Variables) -> Result<()> {
        let tag = self.renamed(variables, "KUBELET_IMAGE_TAG", "KUBELET_VERSION");
        let url = self.renamed(variables, "KUBELET_IMAGE_URL", "KUBELET_ACI");
        self.renamed(variables, "RKT_RUN_ARGS", "RKT_OPTS");
        self.choose_image(variables, "KUBELET_IMAGE", url.unwrap_or(kubelet::IMAGE), tag)?;
        self.run.extend(variables.words("RKT_OPTS"));
        self.image_flags = variables.words("KUBELET_IMAGE_ARGS");
        self.seeks_kubelet = self.image_flags.is_empty();
        self.image_flags
            .extend(self.seeks_kubelet.then(|| own(format!("--exec={}", kubelet::PROGRAM))));
        self.directories = ["/etc/kubernetes", "/var/lib/docker", kubelet::STATE, "/run/kubelet"]
            .map(Into::into)
            .into();
        for (name, path, options) in [
            ("etc-kubernetes", "/etc/kubernetes", ""),
            ("etc-ssl-certs", "/etc/ssl/certs", READ_ONLY),
            ("usr-share-certs", "/usr/share/ca-certificates", READ_ONLY),
            ("var-lib-docker", "/var/lib/docker", ""),
            ("var-lib-kubelet", kubelet::STATE, ",recursive=true"),
            ("var-log", "/var/log", ""),
            ("run", "/run", ""),
            ("lib-modules", "/lib/modules", READ_ONLY),
            ("etc-machine-id", "/etc/machine-id", READ_ONLY),
        ] {
            self.preset(name, path, path, options);
        }
        self.preset("os-release", "/usr/lib/os-release", "/etc/os-release", READ_ONLY);
        self.add_unless("--hosts-entry", "--hosts-entry=host");
        Ok(())
    }

    fn etcd(&mut self, variables: &Variables) -> Result<()> {
        let url = variables.get("ETCD_IMAGE_URL").unwrap_or("docker://quay.io/coreos/etcd");
        self.choose_image(variables, "ETCD_IMAGE", url, variables.get("ETCD_IMAGE_TAG"))?;
        let name =
            variables.get("ETCD_USER").ok_or_else(|| Error::invalid("must set ETCD_USER"))?;
        let (data, uid) = (variables.path("ETCD_DATA_DIR", None)?, uid_of(name));
        self.image_flags = variables.words("ETCD_IMAGE_ARGS");
        if !self.image_flags.iter().any(|word| word.text.split('=').next() == Some("--user")) {
            self.image_flags
                .push(own(format!("--user={}", uid.map_or(name.to_owned(), |it| it.to_string()))));
        }
        (self.directories, self.owner) =
            (vec![data.into()], Some(Owner { name: name.to_owned(), uid }));
        self.preset("data-dir", data, "/var/lib/etcd", "");
        self.preset(
            "etc-ssl-certs",
            variables.path("ETCD_SSL_DIR", Some("/etc/ssl/certs"))?,
            "/etc/ssl/certs",
            READ_ONLY,
        );
        self.preset("systemd-dir", "/run/systemd/system", "/run/systemd/system", READ_ONLY);
        if !self
            .run
            .iter()
            .any(|word| word.text.trim_start_matches("--set-env=").starts_with("ETCD_DATA_DIR="))
        {
            self.run.push(own("--set-env=ETCD_DATA_DIR=/var/lib/etcd"));
        }
        self.share_the_host();
        Ok(())
    }

    fn flannel(&mut self, variables: &Variables) -> Result<()> {
        let tag = self.renamed(variables, "FLANNEL_IMAGE_TAG", "FLANNEL_VER");
        let url = self.renamed(variables, "FLANNEL_IMAGE_URL", "FLANNEL_IMG");
        self.choose_image(
            variables,
            "FLANNEL_IMAGE",
            url.unwrap_or("docker://quay.io/coreos/flannel"),
            tag,
        )?;
        self.image_flags = variables.words("FLANNEL_IMAGE_ARGS");
        self.directories = vec!["/run/flannel".into()];
        let keys = variables.path("ETCD_SSL_DIR", Some("/etc/ssl/etcd"))?;
        self.preset("run-flannel", "/run/flannel", "/run/flannel", "");
        self.preset("etc-ssl-certs", "/etc/ssl/certs", "/etc/ssl/certs", READ_ONLY);
        self.preset("ssl", keys, keys, READ_ONLY);
        self.add_unless("--net", "--net=host");
        self.share_the_host();
        Ok(())
    }

    /// What etcd's wrapper and flannel's have in common.
    fn share_the_host(&mut self) {
        self.add_unless("--inherit-env", "--inherit-env");
        for (name, path) in [
            ("usr-share-certs", "/usr/share/ca-certificates"),
            ("etc-hosts", "/etc/hosts"),
            ("etc-resolv", "/etc/resolv.conf"),
        ] {
            // The user's own flags for these would otherwise be covered up.
            if !(name == "etc-hosts" && self.has("--hosts-entry")
                || name == "etc-resolv" && self.has("--dns"))
            {
                self.preset(name, path, path, READ_ONLY);
            }
        }
    }

    fn renamed<'a>(&mut self, variables: &'a Variables, new: &str, old: &str) -> Option<&'a str> {
        let warning = format!("{old} environment variable is deprecated, please use {new} instead");
        self.deprecations.extend(variables.get(old).map(|_| warning));
        variables.get(new).or(variables.get(old))
    }

    fn choose_image(
        &mut self,
        variables: &Variables,
        key: &'static str,
        url: &str,
        tag: Option<&str>,
    ) -> Result<()> {
        let text = variables.get(key).map(str::to_owned).or(tag.map(|tag| format!("{url}:{tag}")));
        let text = text.ok_or_else(|| Error::invalid(format!("must set {key}_TAG or {key}")))?;
        if text.starts_with('-') || text.contains(char::is_whitespace) {
            return Err(Error::invalid(format!("{key}: {text:?} is not an image")));
        }
        self.image = Word { text, origin: Some(key) };
        Ok(())
    }

    fn preset(&mut self, name: &'static str, source: &str, target: &str, options: &'static str) {
        self.presets.push(Preset {
            name,
            source: source.to_owned(),
            target: target.to_owned(),
            options,
        });
    }

    fn has(&self, flag: &str) -> bool {
        self.run.iter().chain(&self.image_flags).any(|word| word.text.starts_with(flag))
    }

    fn add_unless(&mut self, flag: &str, word: &str) {
        self.run.extend((!self.has(flag)).then(|| own(word)));
    }

    /// The words that follow `rkt`. A real rkt, for which `is_foreign` is set, needs flags that podrun
    /// does not, and knows nothing of optional volumes.
    pub(crate) fn words(&self, args: &[String], is_foreign: bool) -> Vec<Word> {
        let mut words = [&self.global[..], &[own("run")], &self.run].concat();
        let is_given = |flag: &str| words.iter().any(|word| word.text.starts_with(flag));
        let more = match &self.image.text {
            _ if !is_foreign => Some("--host-certs").filter(|_| self.program == Program::Kubelet),
            image if image.starts_with("quay.io/") => Some("--trust-keys-from-https"),
            image if image.starts_with("docker://") => Some("--insecure-options=image"),
            _ => None,
        };
        let more = more.filter(|flag| !is_given(flag.split('=').next().unwrap_or(flag)));
        words.extend(more.map(own));
        let app = [std::slice::from_ref(&self.image), &self.image_flags].concat();
        // If this cannot be read, neither can the whole, and that says why.
        let users = rkt::scan(words.iter().chain(&app).cloned()).unwrap_or_default();
        let mounts = || users.mounts.iter().chain(users.apps.iter().flat_map(|app| &app.mounts));
        let is_declared =
            |name: &str| users.volumes.iter().any(|volume| volume.name.as_str() == name);
        let is_wanted =
            |name: &str| !is_declared(name) && mounts().any(|it| it.volume.as_str() == name);
        let mut targets: Vec<&Path> = mounts().map(|mount| mount.target.as_path()).collect();
        for Preset { name: short, source, target, options } in &self.presets {
            let volume =
                |name: &str| own(format!("--volume={name},kind=host,source={source}{options}"));
            let name = format!("coreos-{short}");
            let is_needed = !targets.contains(&Path::new(target))
                && !is_declared(&name)
                && (!is_foreign || Path::new(source).exists());
            // A unit may mount a default volume again, by the name of either generation.
            words.extend(is_wanted(short).then(|| volume(short)));
            words.extend((is_needed || is_wanted(&name)).then(|| volume(&name)));
            if is_needed {
                targets.push(Path::new(target));
                let target = target.replace('%', "%25").replace('+', "%2B").replace('&', "%26");
                words.push(own(format!("--mount=volume={name},target={target}")));
            }
        }
        words.extend(app);
        words.push(own("--"));
        words.extend(args.iter().map(Word::typed));
        words
    }
}

fn own(text: impl Into<String>) -> Word {
    Word { text: text.into(), origin: Some(DEFAULTS) }
}

/// `id` knows the users of every name service, which a static program cannot.
fn uid_of(name: &str) -> Option<u32> {
    name.parse().ok().or_else(|| {
        let output =
            Command::new("id").args(["-u", "--", name]).stderr(Stdio::null()).output().ok()?;
        String::from_utf8(output.stdout).ok()?.trim().parse().ok()
    })
}
