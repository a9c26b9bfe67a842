//! The downward API: what a pod can be told about itself.

use podrun_runtime::spec::{Name, POD_IP};

use super::Context;
use super::container::Member;
use crate::cli::nearest;
use crate::kube::document::Field;

const ANYWHERE: [&str; 3] = ["metadata.name", "metadata.namespace", "metadata.uid"];
const IN_FILES: [&str; 2] = ["metadata.labels", "metadata.annotations"];
const IN_VARIABLES: [&str; 6] = [
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];

/// Where a value goes, which decides what it may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Variable,
    File,
}

impl<'a> Context<'a> {
    /// The value that a `fieldRef` selects.
    pub(super) fn pod_field(&self, reference: &Field<'a>, purpose: Use) -> Option<String> {
        let reference = reference.object();
        reference.get("apiVersion").one_of(&[("v1", ())]);
        let field = reference.require("fieldPath");
        let path = field.text()?;
        let value = self.metadata_field(path).or_else(|| match purpose {
            Use::Variable => self.runtime_field(path),
            Use::File => self.whole_map(path),
        });
        value.or_else(|| {
            let more: &[&str] = if purpose == Use::File { &IN_FILES } else { &IN_VARIABLES };
            let known = [&ANYWHERE, more].concat();
            let help = match nearest(path, known.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!(
                    "use {}, metadata.labels['KEY'] or metadata.annotations['KEY']",
                    known.join(", ")
                ),
            };
            field.fail(format_args!("{path:?} cannot be used here"), help)
        })
    }

    fn metadata_field(&self, path: &str) -> Option<String> {
        let (name, metadata) = (&self.workload.name, &self.workload.metadata);
        let value = match path.strip_suffix("']").and_then(|path| path.split_once("['")) {
            Some(("metadata.labels", key)) => metadata.labels.get(key).copied(),
            Some(("metadata.annotations", key)) => {
                metadata.annotations.get(key).and_then(Field::written)
            }
            _ if path == "metadata.name" => Some(name.name.as_str()),
            _ if path == "metadata.namespace" => Some(name.namespace.as_str()),
            _ if path == "metadata.uid" => Some(self.id.as_str()),
            _ => return None,
        };
        Some(value.unwrap_or_default().to_owned())
    }

    fn runtime_field(&self, path: &str) -> Option<String> {
        let (node, spec) = (self.translator.node, &self.workload.spec);
        let written = |key| spec.peek(key).written().filter(|text| !text.is_empty());
        Some(match path {
            "spec.nodeName" => written("nodeName").unwrap_or(&node.name).to_owned(),
            "spec.serviceAccountName" => {
                let account = written("serviceAccountName").or(written("serviceAccount"));
                account.unwrap_or("default").to_owned()
            }
            "status.podIP" | "status.podIPs" if !spec.peek("hostNetwork").is_true() => {
                POD_IP.to_owned()
            }
            "status.hostIP" | "status.hostIPs" | "status.podIP" | "status.podIPs" => {
                node.address().to_string()
            }
            _ => return None,
        })
    }

    /// One `key="value"` line for each label or annotation.
    fn whole_map(&self, path: &str) -> Option<String> {
        let metadata = &self.workload.metadata;
        let line = |key: &str, value: &str| format!("{key}={}", go_quoted(value));
        let lines: Vec<String> = match path {
            "metadata.labels" => metadata.labels.iter().map(|(k, value)| line(k, value)).collect(),
            "metadata.annotations" => (metadata.annotations.iter())
                .map(|(key, value)| line(key, value.written().unwrap_or_default()))
                .collect(),
            _ => return None,
        };
        Some(lines.join("\n"))
    }

    /// The value that a `resourceFieldRef` selects. `own` is the container that it is part of.
    pub(super) fn resource_field(
        &self,
        reference: &Field<'a>,
        own: Option<&Member<'a>>,
        all: &[Member<'a>],
    ) -> Option<String> {
        let reference = reference.object();
        let divisor = reference.get("divisor").quantity().filter(|by| by.millis() > 0);
        let field = reference.require("resource");
        let container = if own.is_some() {
            reference.get("containerName")
        } else {
            reference.require("containerName")
        };
        let member = match container.text() {
            None => own?,
            Some(name) => (all.iter().find(|m| m.name.as_ref().map(Name::as_str) == Some(name)))
                .or_else(|| container.fail("names no container", "name one of this pod's"))?,
        };
        let selector = field.text()?;
        let Some(amount) = self.amount(member, selector) else {
            let help =
                "use limits. or requests. with cpu, memory, ephemeral-storage or hugepages-SIZE";
            return field.fail(format_args!("{selector:?} cannot be used here"), help);
        };
        let divisor = match selector.ends_with(".cpu") {
            true => divisor.map_or(1000, |by| by.millis()),
            false => divisor.map_or(1, |by| by.whole()),
        };
        Some(amount.div_ceil(divisor).to_string())
    }

    /// A container with no limit of its own is told the node's capacity.
    fn amount(&self, member: &Member<'a>, selector: &str) -> Option<u64> {
        let node = self.translator.node;
        let (side, resource) = selector.split_once('.')?;
        let capacity = match resource {
            "cpu" => node.cpu,
            "memory" => node.memory,
            "ephemeral-storage" => node.storage,
            _ if resource.starts_with("hugepages-") => 0,
            _ => return None,
        };
        match side {
            "limits" => Some(member.requirements.limit(resource).unwrap_or(capacity)),
            "requests" => Some(member.requirements.request(resource).unwrap_or(0)),
            _ => None,
        }
    }
}

/// `text` as Go's `%q` writes it, since that is what programs that read these files undo.
fn go_quoted(text: &str) -> String {
    const NAMED: [(char, char); 9] = [
        ('"', '"'),
        ('\\', '\\'),
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\x0c', 'f'),
        ('\n', 'n'),
        ('\r', 'r'),
        ('\t', 't'),
        ('\x0b', 'v'),
    ];
    let escape = |c: char| match NAMED.iter().find(|(raw, _)| *raw == c) {
        Some((_, letter)) => format!("\\{letter}"),
        None if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        None if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        None => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
