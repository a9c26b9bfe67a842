//! What is wrong with a file or has no effect, and how that is shown.

use std::collections::BTreeSet;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::tree::Span;

/// More than this many problems in one file are only counted.
const MAX_SHOWN: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    Error,
    Warning,
}

/// Ordered by place, so that a report reads from the top of the file down.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Problem {
    pub(super) span: Span,
    pub(super) severity: Severity,
    pub(super) message: String,
    pub(super) help: Option<String>,
}

/// All that reading one file has turned up. Reading a part twice adds nothing.
#[derive(Debug, Default)]
pub(super) struct Findings {
    problems: BTreeSet<Problem>,
    /// How many of those are errors.
    pub(super) errors: usize,
    /// The kinds and fields that mean nothing without a cluster.
    pub(super) no_effect: BTreeSet<String>,
    /// Text that no message may quote, since messages end up in the journal.
    pub(super) secrets: Vec<Span>,
}

impl Findings {
    pub(super) fn add(&mut self, problem: Problem) {
        let is_error = problem.severity == Severity::Error;
        if self.problems.insert(problem) && is_error {
            self.errors += 1;
        }
    }

    /// Each problem with its line and a caret. `locate` gives a byte's line number and line.
    pub(super) fn render(
        &self,
        name: &str,
        text: &str,
        locate: impl Fn(usize) -> (usize, Span),
    ) -> Vec<String> {
        let render = |problem: &Problem| {
            let (number, line) = locate(problem.span.start);
            let source = self.redacted(text, line);
            let column = |at: usize| source.floor_char_boundary(at.saturating_sub(line.start));
            let caret = column(problem.span.start)..column(problem.span.end);
            let snippet = Snippet::source(&source).path(name).line_start(number).fold(false);
            let level = match problem.severity {
                Severity::Error => Level::ERROR,
                Severity::Warning => Level::WARNING,
            };
            // Pasted from a web page, it looks like a space and is none to YAML.
            let help = match source.contains('\u{a0}') {
                true => Some("this line has a no-break space (U+00A0): type a plain one"),
                false => problem.help.as_deref(),
            };
            let group = level
                .primary_title(&problem.message)
                .element(snippet.annotation(AnnotationKind::Primary.span(caret)))
                .elements(help.map(|help| Level::HELP.message(help)));
            Renderer::plain().render(&[group])
        };
        let mut shown: Vec<String> = self.problems.iter().take(MAX_SHOWN).map(render).collect();
        if let Some(more @ 1..) = self.problems.len().checked_sub(MAX_SHOWN) {
            shown.push(format!("note: {name} has {more} more problems"));
        }
        shown
    }

    /// The line, with a star for each byte of a secret so that the caret stays in place.
    fn redacted(&self, text: &str, line: Span) -> String {
        let mut bytes = text.as_bytes().get(line.start..line.end).unwrap_or_default().to_vec();
        for secret in &self.secrets {
            let within = |at: usize| at.clamp(line.start, line.end) - line.start;
            let hidden = bytes.get_mut(within(secret.start)..within(secret.end));
            hidden
                .into_iter()
                .flatten()
                .filter(|byte| **byte != b' ')
                .for_each(|byte| *byte = b'*');
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
