//! Reading the watched directory, and deciding what each pod should be.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use podrun_runtime::Result;
use podrun_runtime::spec::{Name, PodId, PodName};

use super::changes::Changes;
use super::digest::{self, Files};
use crate::cli::Request;
use crate::kube::catalog::Catalog;
use crate::kube::document::Manifest;
use crate::kube::node::Node;
use crate::kube::pod::Translator;
use crate::kube::workload::Workload;
use crate::kube::{input, no_effect};

/// The directory's files, at one moment.
pub(super) struct Survey {
    manifests: Vec<Manifest>,
    /// Files that exist and have no content to go by, each with the message that says why.
    unread: BTreeMap<String, Option<String>>,
}

/// What a running pod is compared by.
pub(super) struct Existing {
    pub(super) id: PodId,
    pub(super) digest: String,
    /// The file that last defined it.
    pub(super) file: String,
}

/// What should become of one pod. A pod that has none is left as it is.
pub(super) enum Wish {
    /// It is what its file asks for, but perhaps for the content of these volumes.
    Keep { volumes: BTreeMap<Name, Files> },
    /// It is new, or is to be replaced.
    Start { file: String, request: Box<Request> },
    /// No file defines it any more.
    Remove,
}

impl Survey {
    /// Reads every file that nobody is writing.
    pub(super) fn take(dir: &Path, changes: &mut Changes) -> Result<(Self, bool)> {
        let files = input::list(dir)?;
        let outcomes: Vec<_> = files.iter().map(|file| input::read(file)).collect();
        // What changed during the reading may have been read in part, or missed.
        let raced = changes.take();
        let mut survey = Self { manifests: Vec::new(), unread: BTreeMap::new() };
        let late = raced.iter().filter(|name| !name.is_empty()).map(|name| dir.join(name));
        survey.unread.extend(late.map(|file: PathBuf| (file.display().to_string(), None)));
        for (file, outcome) in files.iter().zip(outcomes) {
            let name = file.display().to_string();
            let why = match outcome {
                _ if changes.is_open(file) || survey.unread.contains_key(&name) => None,
                Err(error) => Some(format!("error: {error:#}")),
                Ok(empty) if empty.documents().next().is_none() && !empty.is_broken() => Some(
                    format!("warning: {name} is empty\nhelp: to stop its pods, delete the file"),
                ),
                Ok(manifest) => {
                    survey.manifests.push(manifest);
                    continue;
                }
            };
            survey.unread.insert(name, why);
        }
        Ok((survey, !raced.is_empty()))
    }

    /// Compares the files with the pods that exist.
    pub(super) fn wishes(
        &self,
        existing: &BTreeMap<PodName, Existing>,
        namespace: &str,
        node: &Node,
    ) -> Result<BTreeMap<PodName, Wish>> {
        let catalog = Catalog::read(&self.manifests, namespace);
        // Until every file can be read, an optional ConfigMap that is absent may be in one of them.
        let partial = !self.unread.is_empty() || self.manifests.iter().any(Manifest::is_broken);
        let translator = Translator::new(&catalog, node, false);
        let mut judged = Vec::new();
        for workload in &catalog.workloads {
            let old = existing.get(&workload.name);
            judged.push((workload, judge(&translator, workload, old, partial)?));
        }
        let defined: BTreeSet<_> = judged.iter().map(|(workload, _)| &workload.name).collect();
        let gone = (existing.iter())
            .filter(|(name, old)| !defined.contains(name) && !self.is_in_doubt(&old.file))
            .map(|(name, _)| (name.clone(), Wish::Remove));
        let sound =
            judged.into_iter().filter(|(workload, _)| !workload.spec.manifest().is_broken());
        let sound = sound.filter_map(|(workload, wish)| Some((workload.name.clone(), wish?)));
        Ok(sound.chain(gone).collect())
    }

    fn is_in_doubt(&self, file: &str) -> bool {
        self.unread.contains_key(file)
            || self.manifests.iter().any(|manifest| manifest.name() == file && manifest.is_broken())
    }

    /// What there is to say about the files, once [`Survey::wishes`] has looked at them.
    pub(super) fn messages(&self) -> Vec<String> {
        let about = |manifest: &Manifest| {
            let name = manifest.name();
            let last = match manifest.is_broken() {
                true => Some(format!("note: {name} is not applied, and its pods stay as they are")),
                false => no_effect([manifest]).map(|list| format!("note: {name}: {list}")),
            };
            let lines = [manifest.problems(), Vec::from_iter(last)].concat();
            (!lines.is_empty()).then(|| lines.join("\n"))
        };
        let unread = self.unread.values().flatten().cloned();
        unread.chain(self.manifests.iter().filter_map(about)).collect()
    }
}

fn judge<'a>(
    translator: &Translator<'a>,
    workload: &'a Workload<'a>,
    old: Option<&Existing>,
    partial: bool,
) -> Result<Option<Wish>> {
    let file = workload.spec.manifest().name().to_owned();
    if let Some(old) = old {
        // A pod may be told its own UUID, so only the same UUID can give the same pod.
        let same = translator.translate(workload, old.id.clone());
        if same.uses_broken_file || same.lacks_optional && partial {
            return Ok(None);
        }
        let (digest, volumes) = digest::split(&same.request.pod);
        if digest == old.digest {
            return Ok(Some(Wish::Keep { volumes }));
        }
    }
    let new = translator.translate(workload, PodId::random()?);
    Ok((!new.uses_broken_file).then(|| Wish::Start { file, request: Box::new(new.request) }))
}
