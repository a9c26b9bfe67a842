//! A container's `envFrom` and `env`.

use std::collections::BTreeMap;

use podrun_runtime::spec::POD_IP;

use super::Context;
use super::container::Member;
use super::downward::Use;
use super::expand::{MAX_WORD, expand};
use super::references::Found;
use crate::kube::config::ConfigKind;
use crate::kube::document::{Field, Object};
use crate::kube::names;

const TOO_LONG: &str = "the kernel takes at most 128 KiB: mount it as a file instead";

/// The variables that a manifest sets. The image's are no part of `$(VAR)`.
#[derive(Default)]
pub(super) struct Variables<'a> {
    values: BTreeMap<String, String>,
    /// Each `value` as it is written, which is all that a probe's command sees.
    pub(super) literals: BTreeMap<&'a str, &'a str>,
}

impl<'a> Variables<'a> {
    /// Reads them in order, so that a value can refer only to an earlier variable.
    pub(super) fn read(context: &Context<'a>, member: &Member<'a>, all: &[Member<'a>]) -> Self {
        let mut variables = Self::default();
        for source in member.object.get("envFrom").objects() {
            variables.import(context, &source);
        }
        for entry in member.object.get("env").objects() {
            let name = entry.require("name").parsed(names::variable).unwrap_or_default();
            let (literal, source) = (entry.get("value"), entry.get("valueFrom"));
            if literal.has_content() && source.has_content() {
                source.reject("cannot go with `value`", "keep one of them");
            }
            variables.literals.insert(name, literal.text().unwrap_or_default());
            let value = match source.has_content() {
                true => indirect(context, &source.object(), member, all),
                false => Some(variables.expand(context, &literal)),
            };
            variables.values.extend(value.map(|value| (name.to_owned(), value)));
        }
        variables
    }

    fn import(&mut self, context: &Context<'a>, source: &Object<'a>) {
        let prefix = source.get("prefix").parsed(names::variable).unwrap_or_default();
        let Some((key, field)) = source.choice(&["configMapRef", "secretRef"]) else { return };
        let kind = if key == "secretRef" { ConfigKind::Secret } else { ConfigKind::ConfigMap };
        let Some(found) = context.follow(kind, &field.object(), "name") else { return };
        for (key, bytes) in &found.config.data {
            if !context.afford(prefix.len() + key.len() + size_of::<(String, String)>(), &field) {
                return;
            }
            let value = value_of(context, &found, key, bytes, &field);
            self.values.extend(value.map(|value| (format!("{prefix}{key}"), value)));
        }
    }

    /// A string with its `$(VAR)` replaced.
    pub(super) fn expand(&self, context: &Context<'a>, field: &Field<'a>) -> String {
        expand_field(context, field, |name| self.get(name))
    }

    /// A list of such strings.
    pub(super) fn expand_all(&self, context: &Context<'a>, list: &Field<'a>) -> Vec<String> {
        list.list().iter().map(|item| self.expand(context, item)).collect()
    }

    /// One variable's value.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// All of them, by name.
    pub(super) fn into_pairs(self) -> Vec<(String, String)> {
        self.values.into_iter().collect()
    }
}

/// A string with each `$(VAR)` replaced that `lookup` knows.
pub(super) fn expand_field<'v>(
    context: &Context<'_>,
    field: &Field<'_>,
    lookup: impl FnMut(&str) -> Option<&'v str>,
) -> String {
    let expanded = expand(field.text().unwrap_or_default(), lookup);
    let expanded = expanded.or_else(|| field.fail("is too long", TOO_LONG));
    expanded.filter(|text| context.afford(text.len(), field)).unwrap_or_default()
}

fn indirect<'a>(
    context: &Context<'a>,
    source: &Object<'a>,
    member: &Member<'a>,
    all: &[Member<'a>],
) -> Option<String> {
    let keys = ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"];
    let (key, field) = source.choice(&keys)?;
    let kind = match key {
        "fieldRef" => {
            let value = context.pod_field(&field, Use::Variable)?;
            return if value == POD_IP { Some(value) } else { passable(context, &value, &field) };
        }
        "resourceFieldRef" => return context.resource_field(&field, Some(member), all),
        "configMapKeyRef" => ConfigKind::ConfigMap,
        "secretKeyRef" => ConfigKind::Secret,
        _ => {
            let help = "have the container's command read the file";
            return field.fail("is not supported: variables are fixed when the pod starts", help);
        }
    };
    let reference = field.object();
    let field = reference.require("key");
    let (found, key) = context.follow(kind, &reference, "name").zip(field.text())?;
    let Some(bytes) = found.config.data.get(key) else {
        context.missing_key(&found, &field, key);
        return None;
    };
    value_of(context, &found, key, bytes, &field)
}

fn value_of(
    context: &Context<'_>,
    found: &Found<'_>,
    key: &str,
    bytes: &[u8],
    field: &Field<'_>,
) -> Option<String> {
    let Ok(text) = str::from_utf8(bytes) else {
        let message = format_args!("the key {key:?} of {} is not text", found.name);
        return field.fail(message, "mount it as a file instead");
    };
    let value = passable(context, text, field)?;
    let hidden = found.kind == ConfigKind::Secret && context.translator.dry_run;
    Some(if hidden { format!("<secret {} {key}>", found.name) } else { value })
}

/// A copy of `text`, if a program can be given it.
fn passable(context: &Context<'_>, text: &str, field: &Field<'_>) -> Option<String> {
    if text.len() >= MAX_WORD {
        field.fail("leads to a value that is too long", TOO_LONG)
    } else if text.contains('\0') {
        field.fail("leads to a value with a NUL character", "mount it as a file instead")
    } else {
        context.afford(text.len(), field).then(|| text.to_owned())
    }
}
