//! The apps' variables.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use podrun_runtime::spec::Environment;
use podrun_runtime::{Error, Result, report};

use crate::text;

/// What rkt gave every app, whoever it ran as. The core adds `PATH`.
const BUILT_IN: [(&str, &str); 4] =
    [("SHELL", "/bin/sh"), ("USER", "root"), ("LOGNAME", "root"), ("HOME", "/root")];

/// These describe podrun's own process and descriptors. The supervisor sets the app's.
const NOT_INHERITED: [&str; 5] =
    ["NOTIFY_SOCKET", "WATCHDOG_PID", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"];

/// The flags that set variables in every app.
#[derive(Debug, Default)]
pub(crate) struct Variables {
    pub(in crate::rkt) inherit: bool,
    pub(in crate::rkt) files: Vec<PathBuf>,
    explicit: BTreeMap<String, String>,
}

impl Variables {
    pub(in crate::rkt) fn set(&mut self, text: &str) -> Result<()> {
        let (key, value) = pair(text)?;
        match self.explicit.insert(key, value) {
            Some(_) => Err(Error::invalid("the variable is set twice").with_help("remove one")),
            None => Ok(()),
        }
    }

    /// Reads the files and this process's variables, and puts them all in order of strength.
    pub(in crate::rkt) fn gather(&self) -> Result<Environment> {
        let mut defaults = Vec::from(BUILT_IN.map(|(key, value)| (key.into(), value.into())));
        if self.inherit {
            defaults.extend(inherited());
        }
        let mut overrides = Vec::new();
        for path in &self.files {
            let read = text::read(path).and_then(|text| file(path, &text));
            overrides.extend(read.map_err(|error| error.about("--set-env-file"))?);
        }
        overrides.extend(self.explicit.clone());
        Ok(Environment { defaults, overrides })
    }
}

/// `KEY=VALUE`, cut at the first `=`.
pub(in crate::rkt) fn pair(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err(Error::invalid("this is not of the form KEY=VALUE")),
    }
}

fn inherited() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(key, value)| match (key.to_str(), value.into_string()) {
        (Some(key), _) if NOT_INHERITED.contains(&key) => None,
        (Some(key), Ok(value)) => Some((key.to_owned(), value)),
        _ => {
            report::warning(format_args!("--inherit-env: {key:?} is not UTF-8, and is left out"));
            None
        }
    })
}

/// Lines of `KEY=VALUE`. Quotes are part of the value, and space around a line is not.
fn file(path: &Path, text: &str) -> Result<Vec<(String, String)>> {
    let mut keys = BTreeSet::new();
    let mut entry = |line: &str| {
        let (key, value) = pair(line)?;
        if key.contains(char::is_whitespace) {
            return Err(Error::invalid(format!("the name {key:?} holds a space"))
                .with_help("write KEY=VALUE, with no `export` and no space before the `=`"));
        }
        match keys.insert(key.clone()) {
            true => Ok((key, value)),
            false => Err(Error::invalid(format!("{key} is set twice")).with_help("remove one")),
        }
    };
    (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']))
        .map(|(at, line)| entry(line).map_err(|e| e.about(format_args!("{}:{at}", path.display()))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_quotes_and_skips_comments() {
        let pairs = file(Path::new("f"), "# c\n; c\n\nA=\"x y\"  \r\n B=a=b\nC=").unwrap();
        let expected = [("A", "\"x y\""), ("B", "a=b"), ("C", "")];
        assert_eq!(pairs, expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    #[test]
    fn a_bad_line_is_named_and_its_value_is_not() {
        for (text, message) in [
            ("A=1\nsecret", "f:2: this is not of the form KEY=VALUE"),
            ("A=1\n\nA=secret", "f:3: A is set twice"),
            ("export A=secret", "f:1: the name \"export A\" holds a space"),
        ] {
            assert_eq!(file(Path::new("f"), text).unwrap_err().to_string(), message);
        }
    }
}
