//! Releasing and deleting one pod. A supervisor's own clean-up, `rm` and `gc` all come here, and
//! work from what is on disk. Each step is safe to repeat, and none needs free space.

use std::ffi::OsStr;
use std::fs;

use crate::cgroup::Cgroup;
use crate::diagnostics::{Context, Deadline, Result, report};
use crate::linux::tree;
use crate::sandbox::network::detach;
use crate::sandbox::services;
use crate::state::record::PodState;
use crate::state::{Claim, PLAN, PodDir, Stored};

/// Ends the pod's processes, and frees all that it has but its record, its plan and its logs.
pub(crate) fn release(claim: &Claim, cgroup: Option<&Cgroup>, deadline: &Deadline) -> Result<()> {
    if let Some(cgroup) = cgroup {
        cgroup.destroy_within(deadline)?;
        cgroup.annex().destroy_within(deadline)?;
    }
    // The next pod with a Service writes the rules afresh, so a failure here must not keep the rest.
    services::withdraw(claim.dir.id(), deadline).unwrap_or_else(report::warning);
    detach(&claim.dir, deadline)?;
    delete_all_but(&claim.dir, |name| {
        PodDir::is_record(name) || PodDir::is_log(name) || name == PLAN
    })
}

/// Releases a pod whose supervisor may have died before it could.
pub(crate) fn release_dead(claim: &Claim, deadline: &Deadline) -> Result<()> {
    let stored = claim.dir.read()?;
    if stored.pod.state == PodState::Prepared {
        return Ok(());
    }
    release(claim, cgroup_of(&stored).as_ref(), deadline)?;
    // Readers show the pod as ended whether or not this can be written.
    let _ = claim.record_abandonment();
    Ok(())
}

/// Releases another pod if it is dead, for a caller that goes on whatever comes of that.
pub(crate) fn release_if_dead(dir: &PodDir, deadline: &Deadline) {
    if let Some(claim) = dir.claim_if_dead()
        && let Err(error) = release_dead(&claim, deadline)
    {
        report::warning(error.about(format_args!("pod {}", dir.id())));
    }
}

/// Deletes a pod that has been released. The record goes last, so that a pod is listed for as long
/// as any of its files remain.
pub(crate) fn delete(claim: &Claim) -> Result<()> {
    delete_all_but(&claim.dir, PodDir::is_record)?;
    tree::remove(&claim.dir.overflow_record())?;
    tree::remove(claim.dir.path())
}

/// Releases and deletes a pod that is not running.
pub(crate) fn remove(claim: &Claim, deadline: &Deadline) -> Result<()> {
    release(claim, cgroup_of(&claim.dir.read()?).as_ref(), deadline)?;
    delete(claim)
}

/// The pod's group, by its record or, where that cannot be trusted, by a search.
pub(super) fn cgroup_of(stored: &Stored) -> Option<Cgroup> {
    let recorded = Cgroup::recorded(stored);
    if recorded.is_none() && (stored.pod.damaged || stored.cgroup.is_some()) {
        return Cgroup::search(&stored.pod.id);
    }
    recorded
}

fn delete_all_but(dir: &PodDir, keep: impl Fn(&OsStr) -> bool) -> Result<()> {
    let unreadable = || format!("cannot read {}", dir.path().display());
    for entry in fs::read_dir(dir.path()).context(unreadable)? {
        let entry = entry.context(unreadable)?;
        if !keep(&entry.file_name()) {
            tree::remove(&entry.path())?;
        }
    }
    Ok(())
}
