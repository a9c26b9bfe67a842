//! What was measured, how it compares with its target, and the table.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// One quantity, for podrun and for its peers. Less is better.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Figure {
    pub(crate) work: String,
    unit: String,
    own: Samples,
    /// The most that podrun's median may be.
    budget: Option<f64>,
    pub(crate) peers: Vec<Peer>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Peer {
    pub(crate) name: String,
    samples: Samples,
    /// The most that podrun's median may be, as a multiple of this one's. A floor has none.
    pub(crate) target: Option<f64>,
}

/// Sorted.
#[derive(Debug, Serialize, Deserialize)]
struct Samples(Vec<f64>);

impl Samples {
    fn new(mut values: Vec<f64>) -> Self {
        assert!(!values.is_empty(), "nothing was measured");
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    fn quantile(&self, share: f64) -> f64 {
        let place = share * (self.0.len() - 1) as f64;
        let (below, above) = (self.0[place.floor() as usize], self.0[place.ceil() as usize]);
        below + (above - below) * place.fract()
    }

    fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The median, then the quartiles.
    fn show(&self, unit: &str) -> String {
        let digits = [100.0, 2.0].into_iter().filter(|step| self.median() < *step).count();
        let [low, median, high] =
            [0.25, 0.5, 0.75].map(|q| format!("{:.digits$}", self.quantile(q)));
        match self.0.len() {
            1 => format!("{median} {unit}"),
            _ => format!("{median} {unit} ({low} to {high})"),
        }
    }
}

impl Figure {
    /// podrun's own samples.
    pub(crate) fn new(work: &str, unit: &str, samples: Vec<f64>) -> Self {
        let own = Samples::new(samples);
        Self { work: work.into(), unit: unit.into(), own, budget: None, peers: Vec::new() }
    }

    /// Requires podrun's median to be no more than this.
    pub(crate) fn at_most(self, budget: f64) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Adds a peer's samples, and the multiple of its median that podrun's must not pass.
    pub(crate) fn against(mut self, name: &str, target: Option<f64>, samples: Vec<f64>) -> Self {
        self.peers.push(Peer { name: name.into(), samples: Samples::new(samples), target });
        self
    }

    pub(crate) fn ratio(&self, peer: &Peer) -> f64 {
        self.own.median() / peer.samples.median()
    }

    pub(crate) fn beats(&self, peer: &Peer) -> bool {
        peer.target.is_none_or(|target| self.ratio(peer) <= target)
    }

    fn is_in_budget(&self) -> bool {
        self.budget.is_none_or(|budget| self.own.median() <= budget)
    }

    pub(crate) fn is_met(&self) -> bool {
        self.is_in_budget() && self.peers.iter().all(|peer| self.beats(peer))
    }

    /// The last four cells of each of its lines.
    fn comparisons(&self) -> Vec<String> {
        let verdict = |met| if met { "met" } else { "**missed**" };
        let budget = self
            .budget
            .map(|most| format!("| | {most} {} | {}", self.unit, verdict(self.is_in_budget())));
        let peers = self.peers.iter().map(|peer| {
            let goal = match peer.target {
                Some(target) => format!("{target}x | {}", verdict(self.beats(peer))),
                None => "|".to_owned(),
            };
            let theirs = peer.samples.show(&self.unit);
            format!("{}: {theirs} | {:.2}x | {goal}", peer.name, self.ratio(peer))
        });
        let lines: Vec<_> = budget.into_iter().chain(peers).collect();
        if lines.is_empty() { vec!["| | |".to_owned()] } else { lines }
    }
}

/// Markdown, for `docs/performance.md`.
pub(crate) fn table(figures: &[Figure]) -> String {
    let mut text = "| Work | n | podrun | Peer | Ratio | Target | |\n".to_owned();
    text.push_str("|---|---|---|---|---|---|---|\n");
    for figure in figures {
        let (count, own) = (figure.own.0.len(), figure.own.show(&figure.unit));
        let mut head = format!("{} | {count} | {own}", figure.work);
        for comparison in figure.comparisons() {
            writeln!(text, "| {head} | {comparison} |").unwrap();
            "| |".clone_into(&mut head);
        }
    }
    text
}
