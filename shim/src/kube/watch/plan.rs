//! Decides what should become of each pod, by comparing the directory with the pods that exist.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::Utc;
use podrun_runtime::Result;
use podrun_runtime::record::Time;
use podrun_runtime::spec::{PodId, PodName, Update};

use super::directory::Directory;
use super::existing::{Existing, Progress, pull_policies};
use super::notes::Notes;
use super::schedules::Schedules;
use crate::cli::Request;
use crate::kube::catalog::Catalog;
use crate::kube::digest::{self, Volumes};
use crate::kube::node::Node;
use crate::kube::pod::{Translation, Translator};
use crate::kube::schedule::Schedule;
use crate::kube::workload::Workload;

/// What to do with one pod.
pub(super) enum Action {
    /// It is what its file asks for, except perhaps for the content of these volumes. With that it
    /// would be the version `update`.
    Keep { volumes: Volumes, update: Option<Update> },
    /// It is what its file asks for, and too old to store itself as the last good version.
    Adopt(Box<Start>),
    /// It is new, or is to be replaced.
    Start(Box<Start>),
    /// Its file cannot be used, and it is not running. Its last good version is better than nothing.
    Revive,
    /// No file defines it any more.
    Remove,
}

/// A pod as its file has it.
pub(super) struct Start {
    pub(super) request: Request,
    /// All but the directory.
    pub(super) notes: Notes,
    pub(super) volumes: Volumes,
}

/// The result of a comparison.
pub(super) struct Plan {
    /// A pod whose files cannot be relied on has none, and is left as it is.
    pub(super) actions: BTreeMap<PodName, Action>,
    /// How long it is until a CronJob can next fall due.
    pub(super) next_chance: Option<Duration>,
}

struct Planner<'a> {
    directory: &'a Directory,
    translator: Translator<'a>,
    /// Taken before the pods' own errors are known.
    is_incomplete: bool,
}

pub(super) fn compare(
    directory: &Directory,
    existing: &BTreeMap<PodName, Existing>,
    schedules: &mut Schedules,
    namespace: &str,
    node: &Node,
) -> Result<Plan> {
    let catalog = Catalog::read(&directory.manifests, namespace);
    let translator = Translator::new(&catalog, node, false);
    let planner = Planner { directory, translator, is_incomplete: directory.is_incomplete() };
    let now = Utc::now();
    let mut chances = Vec::new();
    let mut candidates = Vec::new();
    for workload in &catalog.workloads {
        let old = existing.get(&workload.name);
        let action = if let Some(schedule) = &workload.controller.schedule {
            if let Some(time) = old.and_then(|old| old.started_for) {
                schedules.catch_up(&workload.name, time, now);
            }
            let last = schedules.last(&workload.name, now);
            chances.push(schedule.next_chance(last, now));
            planner.decide_run(workload, schedule, schedule.due(last, now), old)?
        } else {
            planner.decide(workload, old)?
        };
        candidates.push((workload, action));
    }

    // Only now that every pod has been translated is it known which files have errors.
    let mut actions = BTreeMap::new();
    for (workload, action) in candidates {
        if let Some(action) = action
            && !workload.spec.manifest().is_broken()
        {
            actions.insert(workload.name.clone(), action);
        }
    }
    let defined: BTreeSet<_> = catalog.workloads.iter().map(|workload| &workload.name).collect();
    for (name, old) in existing {
        if !defined.contains(name) && !directory.is_in_doubt(&old.notes.file) {
            actions.insert(name.clone(), Action::Remove);
        } else if old.progress == Progress::Interrupted && old.has_good_version {
            actions.entry(name.clone()).or_insert(Action::Revive);
        }
    }
    if !directory.is_incomplete() {
        let scheduled = catalog.workloads.iter().filter(|it| it.controller.schedule.is_some());
        schedules.keep_only(&scheduled.map(|workload| workload.name.to_string()).collect());
    }
    Ok(Plan { actions, next_chance: chances.into_iter().min() })
}

impl<'a> Planner<'a> {
    fn decide(&self, workload: &'a Workload<'a>, old: Option<&Existing>) -> Result<Option<Action>> {
        if let Some(old) = old {
            // A pod may be told its own UUID, so only the same UUID can give the same pod.
            let same = self.translator.translate(workload, old.id.clone());
            if self.is_in_doubt(&same, old) {
                return Ok(None);
            }
            let (digest, volumes) = digest::split(&same.request);
            let policies = pull_policies(&same.request);
            let pulls_alike = old.pull_policies.as_ref().is_none_or(|old| *old == policies);
            if digest == old.notes.digest && pulls_alike && old.progress != Progress::Interrupted {
                let is_unstored = old.is_ready && !old.notes.is_versioned && !old.has_good_version;
                if is_unstored && same.keeps_running() {
                    return Ok(Some(Action::Adopt(self.start(workload, same, None))));
                }
                let has_trial = same.keeps_running() && !volumes.is_empty();
                let update = has_trial.then(|| self.translator.update(workload));
                return Ok(Some(Action::Keep { volumes, update }));
            }
            let has_failed =
                |version: &String| *version == self.translator.update(workload).version;
            if old.progress == Progress::Running
                && old.failed_version.as_ref().is_some_and(has_failed)
            {
                return Ok(None);
            }
        }
        let new = self.translator.translate(workload, PodId::random()?);
        if new.uses_broken_file {
            return Ok(None);
        }
        Ok(Some(Action::Start(self.start(workload, new, None))))
    }

    /// A CronJob's pod is never changed. Each run is as the files are when it begins.
    fn decide_run(
        &self,
        workload: &'a Workload<'a>,
        schedule: &Schedule,
        due: Option<Time>,
        old: Option<&Existing>,
    ) -> Result<Option<Action>> {
        // This also finds the file's errors long before the run is due.
        let new = self.translator.translate(workload, PodId::random()?);
        if let Some(old) = old {
            if !old.notes.is_scheduled {
                return Ok(Some(Action::Remove));
            }
            let must_wait = old.progress == Progress::Starting
                || (old.progress == Progress::Running && !schedule.replaces);
            if must_wait || self.is_in_doubt(&new, old) {
                return Ok(None);
            }
        }
        if due.is_none() || new.uses_broken_file {
            return Ok(None);
        }
        Ok(Some(Action::Start(self.start(workload, new, due))))
    }

    /// Whether something that the pod has, or may have, is in a file that cannot be used.
    fn is_in_doubt(&self, new: &Translation, old: &Existing) -> bool {
        new.uses_broken_file
            || (new.lacks_optional && self.is_incomplete)
            || old.notes.uses.iter().any(|file| self.directory.is_in_doubt(file))
    }

    fn start(&self, workload: &'a Workload<'a>, pod: Translation, due: Option<Time>) -> Box<Start> {
        let Translation { mut request, used_files, .. } = pod;
        let (digest, volumes) = digest::split(&request);
        let mut update = self.translator.update(workload);
        // A CronJob's runs are noted elsewhere.
        update.outlasts_gc = due.is_none();
        request.options.update = Some(update);
        let notes = Notes {
            dir: String::new(),
            file: workload.spec.manifest().name().to_owned(),
            digest,
            uses: used_files,
            is_versioned: true,
            is_scheduled: due.is_some(),
            due,
        };
        Box::new(Start { request, notes, volumes })
    }
}
