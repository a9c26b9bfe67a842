//! Volumes of files: `configMap`, `secret`, `downwardAPI` and `projected`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::PathBuf;

use podrun_runtime::spec::FileContent;

use super::Context;
use super::container::Member;
use super::downward::Use;
use crate::kube::config::ConfigKind;
use crate::kube::document::{Field, Object};
use crate::kube::names;

const PROJECTIONS: &[&str] = &[
    "configMap",
    "secret",
    "downwardAPI",
    "serviceAccountToken",
    "clusterTrustBundle",
    "podCertificate",
];

/// The files of a volume whose source is `source`, of the given kind.
pub(super) fn read<'a>(
    context: &Context<'a>,
    kind: &str,
    source: &Object<'a>,
    members: &[Member<'a>],
) -> BTreeMap<PathBuf, FileContent> {
    let default_mode = mode(&source.get("defaultMode")).unwrap_or(0o644);
    let mut files = Files { context, members, default_mode, files: BTreeMap::new() };
    match kind {
        "configMap" => files.config(ConfigKind::ConfigMap, source, "name"),
        "secret" => files.config(ConfigKind::Secret, source, "secretName"),
        "downwardAPI" => files.downward(source),
        _ => source.get("sources").objects().for_each(|source| files.projection(&source)),
    }
    files.files
}

fn mode(field: &Field<'_>) -> Option<u32> {
    match field.integer(0..=u32::MAX)? {
        mode @ ..=0o777 => Some(mode),
        _ => field.fail("is more than 0777", "write an octal mode with its leading zero, as 0644"),
    }
}

struct Files<'r, 'a> {
    context: &'r Context<'a>,
    members: &'r [Member<'a>],
    default_mode: u32,
    files: BTreeMap<PathBuf, FileContent>,
}

impl<'a> Files<'_, 'a> {
    fn projection(&mut self, source: &Object<'a>) {
        match source.optional_choice(PROJECTIONS) {
            Some(("configMap", field)) => {
                self.config(ConfigKind::ConfigMap, &field.object(), "name")
            }
            Some(("secret", field)) => self.config(ConfigKind::Secret, &field.object(), "name"),
            Some(("downwardAPI", field)) => self.downward(&field.object()),
            Some((_, field)) => field.warn(
                "has no effect: only an API server can issue this file",
                "if the pod needs it, project it from a Secret",
            ),
            None => {}
        }
    }

    fn config(&mut self, kind: ConfigKind, source: &Object<'a>, name_key: &'static str) {
        let found = self.context.follow(kind, source, name_key);
        let items = source.get("items");
        for item in items.objects() {
            let (field, place) = (item.require("key"), self.place(&item));
            let Some((found, key)) = found.as_ref().zip(field.text()) else { continue };
            match (found.config.file(key), place) {
                (Some(bytes), Some((path, mode))) => self.add(path, mode, bytes, &item.get("path")),
                (Some(_), None) => {}
                (None, _) => self.context.missing_key(found, &field, key),
            }
        }
        if let Some(found) = found.filter(|_| !items.has_content()) {
            for (key, bytes) in found.config.files() {
                self.add(key.into(), self.default_mode, bytes, source.field());
            }
        }
    }

    fn downward(&mut self, source: &Object<'a>) {
        for item in source.get("items").objects() {
            let place = self.place(&item);
            let value =
                item.choice(&["fieldRef", "resourceFieldRef"]).and_then(|(key, field)| match key {
                    "fieldRef" => self.context.pod_field(&field, Use::File),
                    _ => self.context.resource_field(&field, None, self.members),
                });
            if let Some(((path, mode), value)) = place.zip(value) {
                self.add(path, mode, value.as_bytes(), &item.get("path"));
            }
        }
    }

    /// An item's path and mode.
    fn place(&self, item: &Object<'a>) -> Option<(PathBuf, u32)> {
        let mode = mode(&item.get("mode")).unwrap_or(self.default_mode);
        Some((item.require("path").parsed(names::file)?, mode))
    }

    /// As in a kubelet, a later file replaces an earlier one at the same path.
    fn add(&mut self, path: PathBuf, mode: u32, bytes: &[u8], field: &Field<'a>) {
        let above = path.ancestors().skip(1).find(|dir| self.files.contains_key(*dir));
        let mut later = self.files.range::<PathBuf, _>((Bound::Excluded(&path), Bound::Unbounded));
        let holds_another = later.next().is_some_and(|(next, _)| next.starts_with(&path));
        if let Some(both) = above.or(holds_another.then_some(&path)) {
            let message = format_args!("{} would be both a file and a directory", both.display());
            field.error(message, "change one of the paths");
        } else if self.context.afford(bytes.len() + size_of::<(PathBuf, FileContent)>(), field) {
            self.files.insert(path, FileContent { mode, data: bytes.to_vec() });
        }
    }
}
