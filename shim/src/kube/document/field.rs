//! One value of a manifest, read as a type.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use podrun_runtime::Error;
use podrun_runtime::spec::Quantity;

use super::findings::{Problem, Severity};
use super::scalar::Meaning;
use super::tree::{Entry, Node, Span, Value};
use super::{Manifest, Object};
use crate::cli::nearest;

/// A place in a manifest, which may hold nothing. As in Kubernetes, null is the same as nothing.
///
/// A method that reads it yields nothing if it is unset, and also notes an error if it is wrong.
#[derive(Clone, Debug)]
pub(crate) struct Field<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) node: Option<&'a Node>,
    /// Its key, or failing that the nearest thing to point at.
    pub(super) key_span: Span,
    /// Such as `spec.containers[app].env[DEBUG].value`.
    pub(super) path: String,
}

impl<'a> Field<'a> {
    pub(super) fn root(manifest: &'a Manifest, node: &'a Node) -> Self {
        Self { manifest, node: Some(node), key_span: node.span, path: String::new() }
    }

    pub(super) fn child(&self, key: &str, entry: Option<&'a Entry>) -> Self {
        let path =
            if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) };
        let key_span = entry.map_or(self.key_span, |entry| entry.key_span);
        self.beneath(path, key_span, entry.map(|entry| &entry.node))
    }

    fn beneath(&self, path: String, key_span: Span, node: Option<&'a Node>) -> Self {
        let node = node.filter(|node| !matches!(node.value, Value::Scalar(_, Meaning::Null)));
        Self { manifest: self.manifest, node, key_span, path }
    }

    /// The file that it is in.
    pub(crate) fn manifest(&self) -> &'a Manifest {
        self.manifest
    }

    /// `FILE:LINE`.
    pub(crate) fn place(&self) -> String {
        format!("{}:{}", self.manifest.name, self.manifest.locate(self.key_span.start).0)
    }

    /// Whether it holds anything.
    pub(crate) fn is_set(&self) -> bool {
        self.node.is_some()
    }

    /// Itself, if it holds anything.
    pub(crate) fn if_set(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    /// Whether it holds more than an empty string, list or mapping.
    pub(crate) fn has_content(&self) -> bool {
        self.node.is_some_and(|node| match &node.value {
            Value::Scalar(text, _) => !text.is_empty(),
            Value::List(items) => !items.is_empty(),
            Value::Map(entries) => !entries.is_empty(),
        })
    }

    /// A field of this mapping, without the checks of [`Field::object`].
    pub(crate) fn peek(&self, key: &str) -> Self {
        let entry = match self.node.map(|node| &node.value) {
            Some(Value::Map(entries)) => entries.iter().find(|entry| &*entry.key == key),
            _ => None,
        };
        self.child(key, entry)
    }

    /// A scalar of any type, as it was written. Anything else is no error.
    pub(crate) fn written(&self) -> Option<&'a str> {
        self.scalar().map(|(text, _)| text)
    }

    fn scalar(&self) -> Option<(&'a str, Meaning)> {
        match &self.node?.value {
            Value::Scalar(text, meaning) => Some((text, *meaning)),
            _ => None,
        }
    }

    /// Any string.
    pub(crate) fn any_text(&self) -> Option<&'a str> {
        match self.scalar() {
            Some((text, Meaning::Text)) => Some(text),
            _ => self.mismatch("a string"),
        }
    }

    /// A string that can be given to the kernel. As in Kubernetes, an empty one is unset.
    pub(crate) fn text(&self) -> Option<&'a str> {
        match self.any_text()? {
            "" => None,
            text if text.contains('\0') => self.fail("holds a NUL character", "remove it"),
            text => Some(text),
        }
    }

    /// A string that `parse` accepts.
    pub(crate) fn parsed<T>(&self, parse: impl FnOnce(&'a str) -> Result<T, Error>) -> Option<T> {
        self.accept(parse(self.text()?))
    }

    /// The value, or nothing after noting the error here.
    pub(crate) fn accept<T>(&self, outcome: Result<T, Error>) -> Option<T> {
        let note = |error: Error| self.note(Severity::Error, self.span(), &error, error.help());
        outcome.map_err(note).ok()
    }

    /// The value that goes with one of a few words.
    pub(crate) fn one_of<T: Clone>(&self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        if let Some((_, value)) = choices.iter().find(|(word, _)| *word == text) {
            return Some(value.clone());
        }
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        let help = match nearest(text, words.iter().copied()) {
            Some(word) => format!("did you mean `{word}`?"),
            None => format!("use one of {}", words.join(", ")),
        };
        self.fail(format_args!("unknown value {text:?}"), help)
    }

    /// True or false.
    pub(crate) fn boolean(&self) -> Option<bool> {
        match self.scalar() {
            Some((_, Meaning::Bool(value))) => Some(value),
            _ => self.mismatch("true or false"),
        }
    }

    /// Whether it is set to true.
    pub(crate) fn is_true(&self) -> bool {
        self.boolean() == Some(true)
    }

    /// A whole number in `range`.
    pub(crate) fn integer<T>(&self, range: RangeInclusive<T>) -> Option<T>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        let Some((_, Meaning::Integer(value))) = self.scalar() else {
            return self.mismatch("a whole number");
        };
        T::try_from(value).ok().filter(|value| range.contains(value)).or_else(|| {
            let help = format!("use a number from {} to {}", range.start(), range.end());
            self.fail(format_args!("{value} is out of range"), help)
        })
    }

    /// Whether it holds a string, for a field that may also hold a number.
    pub(crate) fn is_text(&self) -> bool {
        matches!(self.scalar(), Some((_, Meaning::Text)))
    }

    /// An amount, as a string or a number.
    pub(crate) fn quantity(&self) -> Option<Quantity> {
        match self.scalar() {
            Some((_, Meaning::Integer(value))) => self.accept(value.to_string().parse()),
            Some((text, Meaning::Text | Meaning::Float)) => self.accept(text.trim().parse()),
            _ => self.mismatch("a quantity"),
        }
    }

    /// The items of a list. One that has a `name` goes by it in messages.
    pub(crate) fn list(&self) -> Vec<Self> {
        let Some(Value::List(items)) = self.node.map(|node| &node.value) else {
            return self.mismatch("a list").unwrap_or_default();
        };
        let item = |(index, node): (usize, &'a Node)| {
            let unnamed = self.beneath(String::new(), node.span, Some(node));
            let path = match unnamed.peek("name").written().filter(|name| name.len() <= 80) {
                Some(name) => format!("{}[{name}]", self.path),
                None => format!("{}[{index}]", self.path),
            };
            Self { path, ..unnamed }
        };
        items.iter().enumerate().map(item).collect()
    }

    /// The items of a list of mappings, less any that are null.
    pub(crate) fn objects(&self) -> impl Iterator<Item = Object<'a>> + use<'a> {
        self.list().into_iter().filter(Self::is_set).map(|item| item.object())
    }

    /// A mapping with fixed fields, each of which must be accounted for.
    pub(crate) fn object(&self) -> Object<'a> {
        Object::new(self.clone(), self.entries())
    }

    /// A mapping with keys of the user's choosing.
    pub(crate) fn map(&self) -> Vec<(&'a str, Self)> {
        let entries = self.entries().unwrap_or_default();
        entries.iter().map(|entry| (&*entry.key, self.child(&entry.key, Some(entry)))).collect()
    }

    fn entries(&self) -> Option<&'a [Entry]> {
        let Value::Map(entries) = &self.node?.value else {
            return self.mismatch("a mapping");
        };
        let mut seen = HashSet::new();
        for entry in entries.iter().filter(|entry| !seen.insert(&*entry.key)) {
            self.child(&entry.key, Some(entry)).reject("is given twice", "keep one of them");
        }
        Some(entries)
    }

    fn mismatch<T>(&self, expected: &str) -> Option<T> {
        let (found, help) = match &self.node?.value {
            Value::List(_) => ("a list", None),
            Value::Map(_) if expected == "a list" => {
                ("a mapping", Some("start each item with `- `"))
            }
            Value::Map(_) if expected == "a string" => {
                ("a mapping", Some("quote text that holds `: ` or starts with `{`"))
            }
            Value::Map(_) => ("a mapping", None),
            Value::Scalar(text, Meaning::Text) => {
                let unquoted = !matches!(Meaning::of_plain(text), Meaning::Text | Meaning::Null);
                ("a string", unquoted.then_some("remove the quotes"))
            }
            Value::Scalar(_, meaning) => (
                if matches!(meaning, Meaning::Bool(_)) { "a boolean" } else { "a number" },
                (expected == "a string").then_some("quote it"),
            ),
        };
        let message = format_args!("expected {expected}, found {found}");
        self.note(Severity::Error, self.span(), message, help);
        None
    }

    /// Notes an error in its value, and yields nothing.
    pub(crate) fn fail<T>(&self, message: impl Display, help: impl AsRef<str>) -> Option<T> {
        self.error(message, help);
        None
    }

    /// Notes an error in its value.
    pub(crate) fn error(&self, message: impl Display, help: impl AsRef<str>) {
        self.note(Severity::Error, self.span(), message, Some(help.as_ref()));
    }

    /// Notes an error in its being there at all, or in its absence.
    pub(crate) fn reject(&self, message: impl Display, help: impl AsRef<str>) {
        self.note(Severity::Error, self.key_span, message, Some(help.as_ref()));
    }

    /// Notes that the pod will run, but not quite as this asks.
    pub(crate) fn warn(&self, message: impl Display, help: impl AsRef<str>) {
        self.note(Severity::Warning, self.span(), message, Some(help.as_ref()));
    }

    /// Adds `what` to the list of things that have no effect, if this holds anything.
    pub(crate) fn has_no_effect(&self, what: &str) {
        if self.has_content() {
            self.manifest.findings.borrow_mut().no_effect.insert(what.to_owned());
        }
    }

    /// Keeps its text out of every message.
    pub(crate) fn conceal(&self) {
        self.manifest.findings.borrow_mut().secrets.extend(self.node.map(|node| node.span));
    }

    /// A scalar is pointed at itself, and anything larger by its key.
    fn span(&self) -> Span {
        self.node.filter(|_| self.scalar().is_some()).map_or(self.key_span, |node| node.span)
    }

    fn note(&self, severity: Severity, span: Span, message: impl Display, help: Option<&str>) {
        let message = match self.path.as_str() {
            "" => message.to_string(),
            path => format!("{path}: {message}"),
        };
        self.manifest.note(Problem { span, severity, message, help: help.map(str::to_owned) });
    }
}
