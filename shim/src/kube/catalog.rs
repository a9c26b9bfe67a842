//! The objects in a set of files, sorted by what podrun does with them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use podrun_runtime::spec::PodName;

use super::config::{Config, ConfigKind};
use super::document::{Field, Manifest, Object};
use super::metadata::{self, Metadata};
use super::workload::{Workload, WorkloadKind};
use crate::cli::nearest;

#[derive(Clone, Copy)]
enum Kind {
    Workload(WorkloadKind),
    Config(ConfigKind),
}

const APPS: &[&str] = &["apps/v1", "apps/v1beta2", "apps/v1beta1", "extensions/v1beta1"];
const BATCH: &[&str] = &["batch/v1", "batch/v2alpha1", "extensions/v1beta1"];

/// The kinds that podrun reads, with every API version that they have had.
const KINDS: [(&str, Kind, &[&str]); 6] = [
    ("Pod", Kind::Workload(WorkloadKind::Pod), &["v1"]),
    ("DaemonSet", Kind::Workload(WorkloadKind::DaemonSet), APPS),
    ("Deployment", Kind::Workload(WorkloadKind::Deployment), APPS),
    ("Job", Kind::Workload(WorkloadKind::Job), BATCH),
    ("ConfigMap", Kind::Config(ConfigKind::ConfigMap), &["v1"]),
    ("Secret", Kind::Config(ConfigKind::Secret), &["v1"]),
];

/// What a set of files defines.
#[derive(Debug)]
pub(super) struct Catalog<'a> {
    /// In the order written.
    pub(super) workloads: Vec<Workload<'a>>,
    /// Each with the file that it is in.
    configs: BTreeMap<(ConfigKind, PodName), (Config<'a>, &'a Manifest)>,
    /// Where each object was first named. Workloads of all kinds share their names, as pods.
    named: BTreeMap<(Option<ConfigKind>, PodName), Field<'a>>,
    namespace: &'a str,
}

impl<'a> Catalog<'a> {
    /// Reads all but the pods' own specs. `namespace` is that of an object that names none.
    pub(super) fn read(manifests: &'a [Manifest], namespace: &'a str) -> Self {
        let (configs, named) = Default::default();
        let mut catalog = Self { workloads: Vec::new(), configs, named, namespace };
        for document in manifests.iter().flat_map(Manifest::documents) {
            catalog.add(&document, None);
        }
        catalog
    }

    /// A ConfigMap or a Secret, and the file that it is in.
    pub(super) fn config(
        &self,
        kind: ConfigKind,
        name: PodName,
    ) -> Option<&(Config<'a>, &'a Manifest)> {
        self.configs.get(&(kind, name))
    }

    /// The names of all ConfigMaps, or of all Secrets.
    pub(super) fn config_names(&self, kind: ConfigKind) -> impl Iterator<Item = &PodName> {
        self.configs.keys().filter(move |(other, _)| *other == kind).map(|(_, name)| name)
    }

    /// `implied` is the version and kind of the items of a list such as `PodList`.
    fn add(&mut self, document: &Field<'a>, implied: Option<(&'a str, &'a str)>) {
        let Some((version, name)) = type_of(document, implied) else { return };
        let items = document.peek("items");
        if let Some(item) = name.strip_suffix("List").filter(|_| name == "List" || items.is_set()) {
            document.object().skip(&["apiVersion", "kind", "metadata", "items"]);
            let implied = (!item.is_empty()).then_some((version, item));
            return items.list().iter().filter(|i| i.is_set()).for_each(|i| self.add(i, implied));
        }
        let Some(kind) = kind_of(document, version, name) else { return };
        let object = document.object();
        object.skip(&["apiVersion", "kind", "status"]);
        let metadata = object.require("metadata").object();
        let name = metadata::identity(&metadata, self.namespace);
        let own = Metadata::read(&metadata);
        match kind {
            Kind::Workload(kind) => {
                name.iter().for_each(|name| self.claim(None, name, &metadata));
                // A pod with a bad name is read all the same, for its other faults.
                let unnamed = || PodName { namespace: self.namespace.into(), name: String::new() };
                let name = name.unwrap_or_else(unnamed);
                self.workloads.extend(Workload::read(kind, name, own, &object.require("spec")));
            }
            Kind::Config(kind) => {
                let config = Config::read(kind, &object);
                if let Some(name) = name {
                    self.claim(Some(kind), &name, &metadata);
                    self.configs.insert((kind, name), (config, document.manifest()));
                }
            }
        }
    }

    /// A name that is taken twice is an error in both files, since neither has the better claim.
    fn claim(&mut self, kind: Option<ConfigKind>, name: &PodName, metadata: &Object<'a>) {
        let field = metadata.field().peek("name");
        match self.named.entry((kind, name.clone())) {
            Entry::Vacant(vacant) => drop(vacant.insert(field)),
            Entry::Occupied(first) => {
                let what = kind.map_or("pod".to_owned(), |kind| format!("{kind:?}"));
                for (one, other) in [(&field, first.get()), (first.get(), &field)] {
                    let message = format!("{what} {name} is also defined at {}", other.place());
                    one.error(message, "rename or remove one of them");
                }
            }
        }
    }
}

/// An object's `apiVersion` and `kind`.
fn type_of<'a>(
    document: &Field<'a>,
    implied: Option<(&'a str, &'a str)>,
) -> Option<(&'a str, &'a str)> {
    let (version, kind) = (document.peek("apiVersion"), document.peek("kind"));
    if version.has_content() && kind.has_content() {
        return version.text().zip(kind.text());
    }
    if implied.is_some() && !kind.has_content() {
        return implied;
    }
    let keys = document.map();
    let absent = if kind.has_content() { "apiVersion" } else { "kind" };
    match keys.iter().find(|(key, _)| *key != absent && nearest(key, [absent]).is_some()) {
        Some((_, slip)) => slip.reject("unknown field", format!("did you mean `{absent}`?")),
        None => document.reject(
            format_args!("this document has no `{absent}`"),
            "a manifest starts with lines such as `apiVersion: v1` and `kind: Pod`",
        ),
    }
    None
}

/// What to read an object as, unless it is of a kind that has no effect.
fn kind_of(document: &Field<'_>, version: &str, name: &str) -> Option<Kind> {
    // Only the groups that were added to Kubernetes, or to a cluster, have dots in their names.
    let built_in = !version.split_once('/').is_some_and(|(group, _)| group.contains('.'));
    let meant = nearest(name, KINDS.map(|(name, ..)| name)).filter(|_| built_in);
    match KINDS.iter().find(|(known, ..)| Some(*known) == meant) {
        Some((known, kind, versions)) if *known == name => {
            if !versions.contains(&version) {
                let help = format!("use {}", versions.first().unwrap_or(&"v1"));
                document.peek("apiVersion").error(format!("{version} has no {name}"), help);
            }
            Some(*kind)
        }
        Some((known, ..)) => {
            let help = format!("did you mean `{known}`?");
            document.peek("kind").fail(format!("unknown kind {name:?}"), help)
        }
        None => {
            document.has_no_effect(name);
            None
        }
    }
}
