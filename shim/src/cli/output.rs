//! Standard output: lines, tables, JSON, and figures for people to read.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use chrono::{Local, Utc};
use podrun_runtime::record::Time;
use podrun_runtime::{Context, Result};
use serde::Serialize;

/// What a shell reports for a program that SIGPIPE ended.
const BROKEN_PIPE: i32 = 141;

/// Writes one line.
pub(crate) fn print(text: impl Display) -> Result<()> {
    write(format!("{text}\n").as_bytes())
}

/// Writes bytes at once. If the reader has gone, as `head` does, the program ends in silence.
pub(crate) fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(BROKEN_PIPE),
        outcome => outcome.context(|| "cannot write to standard output"),
    }
}

/// The value of `--format`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    #[value(alias = "tabbed", alias = "")]
    Table,
    Json,
    JsonPretty,
}

impl Format {
    /// Prints `value` as JSON: on one line, unless this is `JsonPretty`.
    pub(crate) fn json(self, value: &impl Serialize) -> Result<()> {
        let text = match self {
            Self::JsonPretty => serde_json::to_string_pretty(value),
            Self::Table | Self::Json => serde_json::to_string(value),
        };
        print(text.context(|| "cannot write JSON")?)
    }
}

/// Columns aligned with tabs, as rkt's were, since scripts cut at them.
#[derive(Debug)]
pub(crate) struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    const TAB: usize = 8;

    /// A table with this legend.
    pub(crate) fn new(legend: &[&str]) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.row(legend);
        table
    }

    /// Adds a row.
    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl Display>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell.to_string())).collect());
    }

    /// Prints the table, with or without its legend.
    pub(crate) fn print(&self, legend: bool) -> Result<()> {
        write(self.render(legend).as_bytes())
    }

    /// The table's lines.
    pub(crate) fn render(&self, legend: bool) -> String {
        let rows = self.rows.get(usize::from(!legend)..).unwrap_or_default();
        let stops = |cell: &String| cell.chars().count() / Self::TAB;
        let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(stops).max();
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let widths: Vec<usize> = (0..columns).filter_map(widest).collect();
        let mut text = String::new();
        for row in rows {
            let mut gap = 0;
            for (cell, width) in row.iter().zip(&widths) {
                text.extend(std::iter::repeat_n('\t', gap));
                text.push_str(cell);
                gap = 1 + width - stops(cell);
            }
            text.push('\n');
        }
        text
    }
}

/// Escapes control characters, so that a name can neither forge a row nor drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() {
            true => clean.extend(c.escape_default()),
            false => clean.push(c),
        }
    }
    clean
}

/// Such as `3 minutes ago`.
pub(crate) fn ago(time: Time) -> String {
    seconds_ago((Utc::now() - time).num_seconds())
}

fn seconds_ago(seconds: i64) -> String {
    const DAY: i64 = 86_400;
    const UNITS: [(i64, &str); 7] = [
        (365 * DAY, "year"),
        (30 * DAY, "month"),
        (7 * DAY, "week"),
        (DAY, "day"),
        (3600, "hour"),
        (60, "minute"),
        (1, "second"),
    ];
    match UNITS.iter().find(|(length, _)| seconds >= *length) {
        Some((length, unit)) if seconds / length == 1 => format!("1 {unit} ago"),
        Some((length, unit)) => format!("{} {unit}s ago", seconds / length),
        None => "now".to_owned(),
    }
}

/// A moment in local time, in rkt's layout: `2026-03-01 14:23:34.631 +0000 UTC`.
pub(crate) fn timestamp(time: Time) -> String {
    let local = time.with_timezone(&Local);
    // Go prints the zone's abbreviation, and its offset again where it knows none.
    let zone = if local.offset().local_minus_utc() == 0 { "UTC" } else { "%z" };
    format!("{} {}", local.format("%F %T%.3f %z"), local.format(zone))
}

/// Such as `1.5MiB`.
pub(crate) fn bytes(count: u64) -> String {
    let mut size = count as f64;
    for unit in ["B", "KiB", "MiB", "GiB", "TiB"] {
        if size < 1023.5 {
            let decimals = usize::from(unit != "B" && size < 9.95);
            return format!("{size:.decimals$}{unit}");
        }
        size /= 1024.0;
    }
    format!("{size:.0}PiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_aligned_at_tab_stops_and_cannot_forge_a_row() {
        let mut table = Table::new(&["UUID", "APP", "NETWORKS"]);
        table.row(["12345678", "a\nb", ""]);
        assert_eq!(table.render(true), "UUID\t\tAPP\tNETWORKS\n12345678\ta\\nb\t\n");
        assert_eq!(table.render(false), "12345678\ta\\nb\t\n");
    }

    #[test]
    fn ages() {
        for (seconds, text) in [
            (-5, "now"),
            (0, "now"),
            (1, "1 second ago"),
            (119, "1 minute ago"),
            (7200, "2 hours ago"),
            (15 * 86_400, "2 weeks ago"),
        ] {
            assert_eq!(seconds_ago(seconds), text);
        }
    }

    #[test]
    fn sizes() {
        for (count, text) in [
            (0, "0B"),
            (1023, "1023B"),
            (1536, "1.5KiB"),
            ((1 << 20) - 1, "1.0MiB"),
            (272 << 20, "272MiB"),
        ] {
            assert_eq!(bytes(count), text);
        }
    }
}
