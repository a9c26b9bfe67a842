//! Quality of service: what a pod's requests and limits, taken together, earn it.

use podrun_runtime::spec::{Role, Sandbox};

use super::container::Member;
use super::resources::{Requirements, amounts};
use crate::kube::document::Object;
use crate::kube::node::Node;

/// The resources that decide a pod's class.
const COMPUTE: [&str; 2] = ["cpu", "memory"];

const GUARANTEED_SCORE: i32 = -997;
const BEST_EFFORT_SCORE: i32 = 1000;

/// Sets the limits and weights of the pod and its containers, and their OOM scores.
pub(super) fn apply(
    sandbox: &mut Sandbox,
    members: &mut [Member<'_>],
    spec: &Object<'_>,
    node: &Node,
) {
    let own = Requirements::as_written(&spec.get("resources"));
    let mut whole = whole_pod(members, &own);
    let class = spec.get("priorityClassName");
    let critical = class.text() == Some("system-node-critical");
    if !critical {
        class.has_no_effect("priorityClassName");
    }
    let judged = match own.requests.is_empty() && own.limits.is_empty() {
        true => members.iter().map(|member| &member.requirements).collect(),
        false => vec![&whole],
    };
    let fixed = if critical { Some(GUARANTEED_SCORE) } else { class_score(&judged) };
    let memory = Memory::of(members, &own);
    // A pod that asks for no CPU keeps the kernel's weights. A kubelet would give it the least,
    // but among other pods alone; here its rivals are all of the host's processes.
    let weighted = whole.request("cpu").is_some();
    for member in members {
        member.resources = member.requirements.enforce(weighted);
        member.oom_score_adj = fixed.or_else(|| Some(memory.burstable_score(member, node)));
    }
    for (name, extra) in amounts(&spec.get("overhead")) {
        let both = [whole.requests.get_mut(&name), whole.limits.get_mut(&name)];
        both.into_iter().flatten().for_each(|amount| *amount = amount.saturating_add(extra));
    }
    sandbox.resources = whole.enforce(weighted);
}

/// What the pod as a whole requests and is limited to: what it says itself, or else the most that
/// its containers can come to.
fn whole_pod(members: &[Member<'_>], own: &Requirements) -> Requirements {
    let mut whole = own.clone();
    for name in COMPUTE {
        let requested = peak(members, |member| Some(member.request(name).unwrap_or(0)));
        let request = own.request(name).or(requested.filter(|sum| *sum > 0)).or(own.limit(name));
        let limit = own.limit(name).or_else(|| peak(members, |member| member.limit(name)));
        whole.requests.extend(request.map(|amount| (name.to_owned(), amount)));
        whole.limits.extend(limit.map(|amount| (name.to_owned(), amount)));
    }
    whole
}

/// The most that runs at once: an init container with the sidecars before it, or all apps with
/// all sidecars. `None` if any container has no amount.
fn peak(members: &[Member<'_>], amount: impl Fn(&Requirements) -> Option<u64>) -> Option<u64> {
    let (mut lasting, mut most) = (0_u64, 0);
    for member in members {
        let now = lasting.saturating_add(amount(&member.requirements)?);
        most = most.max(now);
        if member.role != Role::Init {
            lasting = now;
        }
    }
    Some(most)
}

/// The score of a Guaranteed or BestEffort pod's containers. A Burstable pod's differ.
fn class_score(judged: &[&Requirements]) -> Option<i32> {
    let mut pairs =
        (judged.iter()).flat_map(|each| COMPUTE.map(|name| (each.request(name), each.limit(name))));
    if pairs.clone().all(|pair| pair == (None, None)) {
        return Some(BEST_EFFORT_SCORE);
    }
    pairs.all(|(request, limit)| limit.is_some() && request == limit).then_some(GUARANTEED_SCORE)
}

/// What a Burstable container's score takes from the rest of its pod.
struct Memory {
    /// Each container's part of what the pod requests beyond its containers' requests.
    spare: u64,
    least_of_an_app: u64,
}

impl Memory {
    fn of(members: &[Member<'_>], own: &Requirements) -> Self {
        let request = |each: &Requirements| each.request("memory").unwrap_or(0);
        let taken = peak(members, |each| Some(request(each))).unwrap_or(0);
        let apps = members.iter().filter(|member| member.role == Role::App);
        Self {
            spare: request(own).saturating_sub(taken) / members.len().max(1) as u64,
            least_of_an_app: apps.map(|app| request(&app.requirements)).min().unwrap_or(0),
        }
    }

    /// The more of the node's memory a container requests, the later it is killed. A sidecar goes
    /// no sooner than the apps that need it.
    fn burstable_score(&self, member: &Member<'_>, node: &Node) -> i32 {
        let floor = if member.role == Role::Sidecar { self.least_of_an_app } else { 0 };
        let request = member.requirements.request("memory").unwrap_or(0).max(floor);
        let share = request.saturating_add(self.spare).saturating_mul(1000) / node.memory.max(1);
        (1000 - share.min(1000) as i32).clamp(1000 + GUARANTEED_SCORE, BEST_EFFORT_SCORE - 1)
    }
}
