//! A mapping with fixed fields, none of which can be dropped in silence.

use std::cell::RefCell;

use super::Field;
use super::tree::Entry;
use crate::cli::nearest;

/// A mapping that remembers which fields were asked for. When it is dropped, every other field is
/// reported as unknown, so ask for all of them before returning early.
#[derive(Debug)]
pub(crate) struct Object<'a> {
    field: Field<'a>,
    /// `None` if it is unset or no mapping, when nothing in it can be missing.
    entries: Option<&'a [Entry]>,
    known: RefCell<Vec<&'static str>>,
    missing: RefCell<Vec<&'static str>>,
}

impl<'a> Object<'a> {
    pub(super) fn new(field: Field<'a>, entries: Option<&'a [Entry]>) -> Self {
        Self { field, entries, known: RefCell::default(), missing: RefCell::default() }
    }

    /// The mapping as a whole.
    pub(crate) fn field(&self) -> &Field<'a> {
        &self.field
    }

    /// A field that is honoured.
    pub(crate) fn get(&self, key: &'static str) -> Field<'a> {
        self.known.borrow_mut().push(key);
        self.field.peek(key)
    }

    /// A field that is honoured, and must not be empty.
    pub(crate) fn require(&self, key: &'static str) -> Field<'a> {
        let field = self.get(key);
        if self.entries.is_some() && !field.has_content() {
            self.missing.borrow_mut().push(key);
        }
        field
    }

    /// The one that is set among alternatives. Several are an error, and so is none.
    pub(crate) fn choice(&self, keys: &[&'static str]) -> Option<(&'static str, Field<'a>)> {
        let chosen = self.optional_choice(keys);
        let misspelt = |entry: &Entry| {
            !keys.contains(&&*entry.key) && nearest(&entry.key, keys.iter().copied()).is_some()
        };
        // A near miss that is no other field is reported when this is dropped.
        let unknown = |entry: &&Entry| !self.known.borrow().contains(&&*entry.key);
        if chosen.is_none() && !self.entries?.iter().filter(unknown).any(misspelt) {
            self.field.reject("is incomplete", format!("add one of {}", keys.join(", ")));
        }
        chosen
    }

    /// The one that is set among alternatives, if any. Several are an error.
    pub(crate) fn optional_choice(
        &self,
        keys: &[&'static str],
    ) -> Option<(&'static str, Field<'a>)> {
        let mut set = keys.iter().filter_map(|key| Some((*key, self.get(key).if_set()?)));
        let first = set.next()?;
        for (_, other) in set {
            other.reject(format_args!("cannot go with `{}`", first.0), "keep one of them");
        }
        Some(first)
    }

    /// Fields that describe the object to a cluster, and ask for nothing.
    pub(crate) fn skip(&self, keys: &[&'static str]) {
        self.known.borrow_mut().extend(keys);
    }

    /// Fields that have no effect, and are listed as such.
    pub(crate) fn no_effect(&self, keys: &[&'static str]) {
        keys.iter().for_each(|key| self.get(key).has_no_effect(key));
    }

    /// The same, for fields that ask for nothing when they hold the value given.
    pub(crate) fn no_effect_unless(&self, harmless: &[(&'static str, &str)]) {
        for (key, value) in harmless {
            let field = self.get(key);
            if field.written() != Some(value) {
                field.has_no_effect(key);
            }
        }
    }

    /// A field that podrun cannot honour, and that bears on security or data.
    pub(crate) fn refuse(&self, key: &'static str, reason: &str, help: &str) {
        let field = self.get(key);
        if field.has_content() {
            field.reject(format_args!("is not supported: {reason}"), help);
        }
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        let (known, missing) = (self.known.get_mut(), self.missing.get_mut());
        let entries = self.entries.unwrap_or_default();
        for entry in entries.iter().filter(|entry| !known.contains(&&*entry.key)) {
            let meant = nearest(&entry.key, known.iter().copied());
            missing.retain(|key| Some(*key) != meant);
            let help = match meant {
                Some(key) => format!("did you mean `{key}`?"),
                None if known.len() <= 12 => format!("the fields here are {}", known.join(", ")),
                None => "check its spelling and its indentation".to_owned(),
            };
            self.field.child(&entry.key, Some(entry)).reject("unknown field", help);
        }
        for key in missing {
            self.field.peek(key).reject("is required", format!("give `{key}` a value"));
        }
    }
}
