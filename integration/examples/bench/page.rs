//! Puts one run's table and chart in the manual.

use std::fs;
use std::path::Path;

use crate::chart;
use crate::figure::{self, Figure};

const TABLE_START: &str = "<!-- `make bench` writes the table, from here -->\n";
const TABLE_END: &str = "<!-- to here -->\n";

/// Replaces the table in the Markdown file `page`, and the chart beside it.
pub(crate) fn write(page: &Path, figures: &[Figure]) {
    let text = fs::read_to_string(page).unwrap();
    let (before, rest) = text.split_once(TABLE_START).expect("the page has no place for a table");
    let (_, after) = rest.split_once(TABLE_END).expect("the page's table has no end");
    let table = figure::table(figures);
    fs::write(page, format!("{before}{TABLE_START}\n{table}\n{TABLE_END}{after}")).unwrap();
    fs::write(page.with_extension("svg"), chart::draw(figures)).unwrap();
}
