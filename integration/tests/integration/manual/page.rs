//! As much of Markdown as the manual uses.

use std::fs;

use podrun_integration::paths;

pub(super) struct Page {
    /// From the top of the checkout.
    pub(super) path: String,
    pub(super) blocks: Vec<Block>,
    /// Every line outside the blocks and their marks.
    pub(super) prose: String,
}

pub(super) struct Block {
    /// `PATH:LINE`, for messages.
    pub(super) place: String,
    pub(super) language: String,
    pub(super) mark: Mark,
    pub(super) text: String,
}

#[derive(PartialEq, Eq)]
pub(super) enum Mark {
    None,
    Run { status: i32, eventually: bool },
    Output { varying: Vec<String> },
    File(String),
    Step(String),
    NotRun,
}

impl Page {
    /// The README, and every page in `docs`.
    pub(super) fn all() -> Vec<Self> {
        let mut paths = vec!["README.md".to_owned()];
        for entry in fs::read_dir(paths::repository("docs")).unwrap() {
            paths.push(format!("docs/{}", entry.unwrap().file_name().display()));
        }
        paths.retain(|path| path.ends_with(".md"));
        paths.sort();
        paths.iter().map(|path| Self::read(path)).collect()
    }

    pub(super) fn read(path: &str) -> Self {
        let text = fs::read_to_string(paths::repository(path)).unwrap();
        let mut page = Self { path: path.to_owned(), blocks: Vec::new(), prose: String::new() };
        let mut mark = Mark::None;
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let place = format!("{path}:{number}");
            let content = line.trim_start();
            if let Some(language) = content.strip_prefix("```") {
                let indent = &line[..line.len() - content.len()];
                let body =
                    lines.by_ref().map(|(line, _)| line.strip_prefix(indent).unwrap_or(line));
                let body: Vec<&str> = body.take_while(|line| *line != "```").collect();
                let text = body.join("\n") + "\n";
                page.blocks.push(Block { place, language: language.to_owned(), mark, text });
                mark = Mark::None;
                continue;
            }
            assert!(mark == Mark::None, "{place}: a mark must be followed by its block");
            match content.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->")) {
                Some(comment) => mark = Mark::parse(comment, &place),
                None => page.prose += &format!("{line}\n"),
            }
        }
        page
    }

    /// The text between backquotes.
    pub(super) fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }
}

impl Block {
    /// Whether the test of its page runs it.
    pub(super) fn is_run(&self) -> bool {
        match self.mark {
            Mark::Run { .. } => true,
            Mark::None => self.language == "console",
            _ => false,
        }
    }
}

impl Mark {
    fn parse(comment: &str, place: &str) -> Self {
        match comment.split_once(": ").unwrap_or((comment, "")) {
            ("run", "") => Self::Run { status: 0, eventually: false },
            ("run", "eventually") => Self::Run { status: 0, eventually: true },
            ("run", how) if how.starts_with("exits ") => {
                let status = how.trim_start_matches("exits ").parse().expect(place);
                Self::Run { status, eventually: false }
            }
            ("output", "") => Self::Output { varying: Vec::new() },
            ("output, varying", values) if !values.is_empty() => {
                Self::Output { varying: values.split(" | ").map(str::to_owned).collect() }
            }
            ("file", path) if !path.is_empty() => Self::File(path.to_owned()),
            ("step", name) if !name.is_empty() => Self::Step(name.to_owned()),
            ("not run", reason) if !reason.is_empty() => Self::NotRun,
            // These enclose the benchmark's table.
            ("`make bench` writes the table, from here" | "to here", "") => Self::None,
            _ => panic!("{place}: {comment:?} is not a mark"),
        }
    }
}
