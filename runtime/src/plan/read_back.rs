//! Reads back the runtime spec of a plan that a helper has made.
//!
//! `oci_spec` checks one field of a process with a regular expression, so its own reader links a
//! whole engine, whose tables every start would relocate and every supervisor would hold. These
//! structs have the fields that the planner sets. Any other is an error, and is never dropped.

use std::path::PathBuf;

use oci_spec::runtime::{Hooks, Linux, LinuxCapabilities, Mount, Process, Root, Spec, User};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PlannedSpec {
    oci_version: String,
    root: Root,
    hostname: Option<String>,
    process: PlannedProcess,
    mounts: Vec<Mount>,
    hooks: Option<Hooks>,
    linux: Linux,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PlannedProcess {
    args: Vec<String>,
    env: Vec<String>,
    cwd: PathBuf,
    user: User,
    capabilities: LinuxCapabilities,
    terminal: bool,
    oom_score_adj: Option<i32>,
    no_new_privileges: bool,
    apparmor_profile: Option<String>,
}

pub(super) fn spec<'de, D: Deserializer<'de>>(from: D) -> Result<Spec, D::Error> {
    let planned = PlannedSpec::deserialize(from)?;
    let mut spec = Spec::default();
    spec.set_version(planned.oci_version)
        .set_root(Some(planned.root))
        .set_hostname(planned.hostname)
        .set_annotations(None)
        .set_process(Some(process(planned.process)))
        .set_mounts(Some(planned.mounts))
        .set_hooks(planned.hooks)
        .set_linux(Some(planned.linux));
    Ok(spec)
}

fn process(planned: PlannedProcess) -> Process {
    let mut process = Process::default();
    process
        .set_args(Some(planned.args))
        .set_env(Some(planned.env))
        .set_cwd(planned.cwd)
        .set_user(planned.user)
        .set_capabilities(Some(planned.capabilities))
        .set_rlimits(None)
        .set_terminal(Some(planned.terminal))
        .set_oom_score_adj(planned.oom_score_adj)
        .set_no_new_privileges(Some(planned.no_new_privileges))
        .set_apparmor_profile(planned.apparmor_profile);
    process
}
