//! A manifest file as text, as a tree, and as a list of what is wrong with it.
//!
//! Nothing here stops at a bad field. A [`Field`] that cannot be read notes the fault in its file
//! and yields nothing, so one pass finds every fault, and what the pass built is then thrown away.

mod field;
mod findings;
mod object;
mod scalar;
mod tree;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

pub(super) use field::Field;
use findings::{Findings, Problem, Severity};
pub(super) use object::Object;
use scalar::Meaning;
use tree::{Malformed, Node, Span, Value};

/// One file of manifests.
#[derive(Debug)]
pub(super) struct Manifest {
    name: String,
    text: String,
    documents: Vec<Node>,
    line_starts: OnceCell<Vec<usize>>,
    findings: RefCell<Findings>,
}

impl Manifest {
    /// Parses `text`. `name` is what messages call the file.
    pub(super) fn parse(name: impl Into<String>, text: String) -> Self {
        let (mut documents, fault) = tree::parse(&text);
        let unread = documents.last().map_or(0, |document| document.span.end);
        documents.retain(|document| !matches!(document.value, Value::Scalar(_, Meaning::Null)));
        let manifest = Self {
            name: name.into(),
            text,
            documents,
            line_starts: OnceCell::new(),
            findings: RefCell::default(),
        };
        if let Some(fault) = fault {
            manifest.note_malformed(fault, unread);
        }
        manifest
    }

    fn note_malformed(&self, Malformed { span, message }: Malformed, unread: usize) {
        // With no tree to say which text is a Secret's, all that might be is hidden.
        let rest = self.text.get(unread..).unwrap_or_default();
        let words = rest.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        if words.clone().zip(words.skip(1)).any(|pair| pair == ("kind", "Secret")) {
            self.findings.borrow_mut().secrets.push(Span { start: unread, end: self.text.len() });
        }
        self.note(Problem { span, severity: Severity::Error, message, help: None });
    }

    /// What messages call the file.
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The documents that are not empty.
    pub(super) fn documents(&self) -> impl Iterator<Item = Field<'_>> {
        self.documents.iter().map(|node| Field::root(self, node))
    }

    /// Whether any error has been found so far.
    pub(super) fn is_broken(&self) -> bool {
        self.errors() > 0
    }

    /// How many errors have been found so far.
    pub(super) fn errors(&self) -> usize {
        self.findings.borrow().errors
    }

    /// The errors and warnings found so far, ready to print.
    pub(super) fn problems(&self) -> Vec<String> {
        self.findings.borrow().render(&self.name, &self.text, |at| self.locate(at))
    }

    /// The kinds and fields found so far that have no effect.
    pub(super) fn no_effect(&self) -> BTreeSet<String> {
        self.findings.borrow().no_effect.clone()
    }

    fn note(&self, problem: Problem) {
        self.findings.borrow_mut().add(problem);
    }

    /// The number and the extent of the line that holds a byte. The end of the file counts as
    /// part of its last line.
    fn locate(&self, at: usize) -> (usize, Span) {
        let starts = self.line_starts.get_or_init(|| {
            let later = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(later.filter(|at| *at < self.text.len())).collect()
        });
        let number = starts.partition_point(|start| *start <= at);
        let start = starts.get(number - 1).copied().unwrap_or_default();
        let length = self.text[start..].lines().next().map_or(0, str::len);
        (number, Span { start, end: start + length })
    }
}
