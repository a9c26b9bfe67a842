//! `podrun image list`, with rkt's columns and keys.

use std::cmp::Ordering;

use podrun_runtime::Result;
use podrun_runtime::image::{Store, Summary};
use podrun_runtime::record::Time;
use serde_json::json;

use crate::cli::output::{self, Format, Table};

/// List stored images, one line for each name
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  podrun image list --fields=name,size --sort=size --order=desc")]
pub(crate) struct List {
    /// The columns
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    #[arg(default_value = "id,name,size,importtime,lastused")]
    fields: Vec<Field>,
    /// The columns to sort by
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "importtime")]
    sort: Vec<Field>,
    /// The direction to sort in
    #[arg(long, value_parser = ["asc", "desc"], default_value = "asc")]
    order: String,
    /// Show whole ids, exact sizes and exact times
    #[arg(long)]
    full: bool,
    /// Leave out the line of headings
    #[arg(long)]
    no_legend: bool,
    /// How to print
    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
#[value(rename_all = "lower")]
enum Field {
    Id,
    Name,
    Size,
    ImportTime,
    LastUsed,
}

/// A name, which may be empty, and its image.
type Row<'a> = (&'a str, &'a Summary);

/// `sha256:` and twelve digits.
pub(crate) fn short_id(id: &str) -> &str {
    id.get(..19).unwrap_or(id)
}

impl List {
    pub(super) fn print(&self, store: &Store) -> Result<()> {
        let images = store.list()?;
        let mut rows: Vec<Row<'_>> = Vec::new();
        for image in &images {
            let names = if image.tags.is_empty() { &image.repo_digests } else { &image.tags };
            let names = names.iter().map(String::as_str).chain(names.is_empty().then_some(""));
            rows.extend(names.map(|name| (name, image)));
        }
        rows.sort_by(|a, b| {
            self.sort.iter().fold(Ordering::Equal, |order, it| order.then(it.compare(a, b)))
        });
        if self.order == "desc" {
            rows.reverse();
        }
        if self.format != Format::Table {
            let entry = |(name, image): &Row<'_>| {
                json!({"id": image.id, "name": name, "size": image.size, "digests": image.repo_digests,
                       "import_time": image.imported.timestamp_nanos_opt(),
                       "last_used_time": image.last_used.timestamp_nanos_opt()})
            };
            return self.format.json(&rows.iter().map(entry).collect::<Vec<_>>());
        }
        let mut table = Table::new(&self.fields.iter().map(|it| it.heading()).collect::<Vec<_>>());
        rows.iter().for_each(|row| table.row(self.fields.iter().map(|it| it.cell(row, self.full))));
        table.print(!self.no_legend)
    }
}

impl Field {
    fn heading(self) -> &'static str {
        ["ID", "NAME", "SIZE", "IMPORT TIME", "LAST USED"][self as usize]
    }

    fn compare(self, (a_name, a): &Row<'_>, (b_name, b): &Row<'_>) -> Ordering {
        match self {
            Self::Id => a.id.cmp(&b.id),
            Self::Name => a_name.cmp(b_name),
            Self::Size => a.size.cmp(&b.size),
            Self::ImportTime => a.imported.cmp(&b.imported),
            Self::LastUsed => a.last_used.cmp(&b.last_used),
        }
    }

    fn cell(self, (name, image): &Row<'_>, full: bool) -> String {
        let time = |time: Time| if full { output::timestamp(time) } else { output::ago(time) };
        match self {
            Self::Id => if full { &image.id } else { short_id(&image.id) }.to_owned(),
            Self::Name => if name.is_empty() { "<none>" } else { name }.to_owned(),
            Self::Size if full => image.size.to_string(),
            Self::Size => output::bytes(image.size),
            Self::ImportTime => time(image.imported),
            Self::LastUsed => time(image.last_used),
        }
    }
}
