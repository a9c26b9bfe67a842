//! Finding the ConfigMaps and Secrets that a pod names.

use podrun_runtime::image::Keyring;
use podrun_runtime::spec::PodName;

use super::Context;
use crate::cli::nearest;
use crate::kube::config::{Config, ConfigKind};
use crate::kube::document::{Field, Object};

/// A ConfigMap or a Secret that was found.
pub(super) struct Found<'a> {
    pub(super) kind: ConfigKind,
    pub(super) name: &'a str,
    pub(super) config: &'a Config<'a>,
    optional: bool,
}

impl<'a> Context<'a> {
    /// Follows a reference that has the name under `key`, and may be `optional`.
    pub(super) fn follow(
        &self,
        kind: ConfigKind,
        reference: &Object<'a>,
        key: &'static str,
    ) -> Option<Found<'a>> {
        let optional = reference.get("optional").is_true();
        let field = reference.require(key);
        let name = field.text()?;
        let config = self.lookup(kind, name);
        if config.is_none() {
            let (message, help) = self.absence(kind, name);
            self.missing(&field, optional, message, help);
        }
        Some(Found { kind, name, config: config?, optional })
    }

    /// Notes that `found` lacks the key that `field` names.
    pub(super) fn missing_key(&self, found: &Found<'a>, field: &Field<'a>, key: &str) {
        let help = match nearest(key, found.config.files().map(|(key, _)| key)) {
            Some(near) if near == key => "move it from `binaryData` to `data`".to_owned(),
            Some(near) => format!("did you mean `{near}`?"),
            None => "add the key, or set `optional: true`".to_owned(),
        };
        let message = format!("{:?} {} has no key {key:?}", found.kind, found.name);
        self.missing(field, found.optional, message, help);
    }

    /// The credentials in a pull secret. As for a kubelet, a pod may try to do without them.
    pub(super) fn pull_secret(&self, field: &Field<'a>) -> Option<Keyring> {
        let name = field.text()?;
        let Some(secret) = self.lookup(ConfigKind::Secret, name) else {
            let (message, help) = self.absence(ConfigKind::Secret, name);
            field.warn(message, help);
            return None;
        };
        let help = "make it with `kubectl create secret docker-registry --dry-run=client -o yaml`";
        let json = secret.file(".dockerconfigjson").or_else(|| secret.file(".dockercfg"));
        // The parser's own message could quote the secret.
        (json.and_then(|json| Keyring::from_docker_json(json).ok()))
            .or_else(|| field.fail(format_args!("Secret {name} holds no registry logins"), help))
    }

    /// The ConfigMap or Secret of this name in the pod's namespace.
    pub(super) fn lookup(&self, kind: ConfigKind, name: &str) -> Option<&'a Config<'a>> {
        let name = PodName { namespace: self.workload.name.namespace.clone(), name: name.into() };
        let (config, file) = self.translator.catalog.config(kind, name)?;
        if file.is_broken() {
            self.uses_broken_file.set(true);
        }
        Some(config)
    }

    fn absence(&self, kind: ConfigKind, name: &str) -> (String, String) {
        let namespace = &self.workload.name.namespace;
        let all = || self.translator.catalog.config_names(kind);
        let here = all().filter(|other| other.namespace == *namespace);
        let help = if let Some(other) = all().find(|other| other.name == name) {
            format!("there is a {other}, but a pod sees only its own namespace")
        } else if let Some(near) = nearest(name, here.map(|other| other.name.as_str())) {
            format!("did you mean `{near}`?")
        } else {
            "play the file that defines it together with this one".to_owned()
        };
        (format!("{kind:?} {namespace}/{name} is not in the input"), help)
    }

    fn missing(&self, field: &Field<'a>, optional: bool, message: String, help: String) {
        match (optional, self.translator.dry_run) {
            (true, _) => self.lacks_optional.set(true),
            (false, true) => field.warn(message, help),
            (false, false) => field.error(message, help),
        }
    }
}
