//! Reads units as systemd does: sections, continued lines, quoting and variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use podrun_runtime::{Error, ErrorKind, Result};

use crate::text;

/// Strongest first.
const DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// One `KEY=VALUE`, with its continued lines joined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Setting {
    pub(super) section: String,
    pub(super) key: String,
    pub(super) value: String,
    /// `FILE:LINE`.
    pub(super) place: String,
}

/// The settings of a unit and then of its drop-ins. `unit` is a path, or the name of an installed one.
pub(super) fn load(unit: &Path) -> Result<Vec<Setting>> {
    let is_installed = !unit.exists() && unit.parent() == Some(Path::new(""));
    let name = match unit.extension() {
        None if is_installed => unit.with_extension("service"),
        _ => unit.file_name().unwrap_or_default().into(),
    };
    let beside = unit.parent().unwrap_or(Path::new(""));
    let directories: Vec<&Path> =
        match is_installed || DIRECTORIES.iter().any(|it| beside == Path::new(it)) {
            true => DIRECTORIES.iter().map(Path::new).collect(),
            false => vec![beside],
        };
    let installed = || directories.iter().map(|it| it.join(&name)).find(|path| path.exists());
    let main = if is_installed { installed() } else { Some(unit.to_owned()) };
    let main = main.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("there is no unit {}", name.display()))
            .with_help("give the path of its file")
    })?;
    let mut drop_ins: BTreeMap<_, PathBuf> = BTreeMap::new();
    for directory in directories {
        for entry in std::fs::read_dir(directory.join(name.with_added_extension("d")))
            .into_iter()
            .flatten()
            .flatten()
        {
            if entry.path().extension().is_some_and(|it| it == "conf") {
                drop_ins.entry(entry.file_name()).or_insert(entry.path());
            }
        }
    }
    let mut settings: Vec<Setting> = Vec::new();
    for path in std::iter::once(main).chain(drop_ins.into_values()) {
        for setting in parse(&path.display().to_string(), &text::read(&path)?)? {
            // An empty value undoes the earlier ones.
            match setting.value.is_empty() {
                true => {
                    settings.retain(|it| (&it.section, &it.key) != (&setting.section, &setting.key))
                }
                false => settings.push(setting),
            }
        }
    }
    Ok(settings)
}

pub(super) fn parse(file: &str, text: &str) -> Result<Vec<Setting>> {
    let (mut settings, mut section) = (Vec::new(), None);
    let mut lines =
        (1..).zip(text.lines().map(str::trim)).filter(|(_, it)| !it.starts_with(['#', ';']));
    while let Some((number, first)) = lines.next() {
        let (mut line, place) = (first.to_owned(), format!("{file}:{number}"));
        while line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
            line.pop();
            line.push(' ');
            line.push_str(lines.next().map_or("", |(_, next)| next));
        }
        let heading = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        match (heading, line.split_once('='), &section) {
            (Some(name), ..) => section = Some(name.to_owned()),
            (_, Some((key, value)), Some(section)) => {
                let (section, key, value) =
                    (section.clone(), key.trim().to_owned(), value.trim().to_owned());
                settings.push(Setting { section, key, value, place });
            }
            _ if line.trim().is_empty() => {}
            _ => {
                return Err(Error::invalid(format!(
                    "{place}: this is neither [SECTION] nor a KEY=VALUE in one"
                ))
                .with_help("look for a missing \\ at the end of the line before"));
            }
        }
    }
    Ok(settings)
}

/// Cuts a value into words, taking quotes and escapes away. `$` and `%` stay as they are.
pub(super) fn split(text: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('\\', _) => unescape(&mut characters, word.get_or_insert_default()),
            ('"' | '\'', None) => (quote, word) = (Some(character), Some(word.unwrap_or_default())),
            (_, Some(open)) if character == open => quote = None,
            (' ' | '\t' | '\n' | '\r', None) => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    match quote {
        Some(open) => Err(Error::invalid(format!("a {open} is not closed"))),
        None => Ok(words.into_iter().chain(word).collect()),
    }
}

fn unescape(rest: &mut std::str::Chars<'_>, word: &mut String) {
    let text = rest.as_str();
    let number = |skip: usize, digits: usize, radix| {
        let code = u32::from_str_radix(text.get(skip..skip + digits)?, radix).ok()?;
        Some((char::from_u32(code)?, skip + digits))
    };
    let simple = "abfnrtvs\\\"';".chars().zip("\x07\x08\x0c\n\r\t\x0b \\\"';".chars());
    let known = match text.chars().next() {
        Some('x') => number(1, 2, 16),
        Some('u') => number(1, 4, 16),
        Some('U') => number(1, 8, 16),
        Some('0'..='3') => number(0, 3, 8),
        next => simple.into_iter().find(|(name, _)| Some(*name) == next).map(|(_, it)| (it, 1)),
    };
    // systemd keeps an escape that it does not know.
    let (character, length) = known.unwrap_or(('\\', 0));
    word.push(character);
    *rest = text[length..].chars();
}

/// The variables that a word refers to, each with the text that stands for it.
pub(super) fn references(word: &str) -> Vec<(&str, std::ops::Range<usize>)> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some(name) = word.strip_prefix('$').filter(|name| is_name(name)) {
        return vec![(name, 0..word.len())];
    }
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(start) = word[at..].find('$').map(|offset| at + offset) {
        let rest = &word[start + 1..];
        let name = rest.strip_prefix('{').and_then(|it| it.split_once('}')).map(|(name, _)| name);
        at = start + name.map_or(1 + usize::from(rest.starts_with('$')), |name| name.len() + 3);
        found.extend(name.map(|name| (name, start..at)));
    }
    found
}

/// What a word of a command comes to: `$NAME` is any number of words, and `${NAME}` part of one.
pub(super) fn expand(word: &str, variables: &BTreeMap<String, String>) -> Result<Vec<String>> {
    let value = |name: &str| variables.get(name).map_or("", String::as_str);
    let literal = |text: &str| text.replace("$$", "$").replace("%%", "%");
    let (mut expanded, mut at) = (String::new(), 0);
    for (name, range) in references(word) {
        if range.len() == name.len() + 1 {
            return split(value(name));
        }
        expanded += &(literal(&word[at..range.start]) + value(name));
        at = range.end;
    }
    Ok(vec![expanded + &literal(&word[at..])])
}

/// The variables of an `EnvironmentFile`.
pub(super) fn environment_file(text: &str) -> Vec<(String, String)> {
    let (mut variables, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        rest = match line.split_once('=').filter(|_| !line.starts_with(['#', ';'])) {
            Some((key, _)) => {
                let (value, after) =
                    shell_value(rest[key.len() + 1..].trim_start_matches([' ', '\t']));
                variables.push((key.trim().to_owned(), value));
                after
            }
            None => after,
        }
        .trim_start();
    }
    variables
}

/// A value and what follows it. Quotes count only at its start, and may span lines.
fn shell_value(text: &str) -> (String, &str) {
    let (mut value, mut characters) = (String::new(), text.chars());
    let (mut quote, mut may_quote, mut kept) = (None, true, 0);
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('"' | '\'', None) if may_quote => quote = Some(character),
            (_, Some(open)) if character == open => (quote, kept) = (None, value.len()),
            ('\\', None | Some('"')) => match characters.next() {
                Some('\n') | None => {}
                Some(next) if quote.is_none() || "\"\\`$".contains(next) => value.push(next),
                Some(next) => value.extend(['\\', next]),
            },
            ('\n', None) => break,
            (_, None) => (may_quote, _) = (false, value.push(character)),
            _ => value.push(character),
        }
    }
    value.truncate(value.trim_end().len().max(kept));
    (value, characters.as_str())
}

/// `text` as a word in which systemd would expand nothing.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$").replace('%', "%%")
}

/// The spelling that [`split`] reads back as `word`.
pub(super) fn quote(word: &str) -> String {
    let is_plain = |c: char| !c.is_whitespace() && !c.is_control() && !"\"'\\".contains(c);
    if !word.is_empty()
        && word != ";"
        && !word.starts_with(['#', ';'])
        && word.chars().all(is_plain)
    {
        return word.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_comment_inside_a_continued_line_is_skipped() {
        let settings = parse("u", "[Service]\nA = b \\  \n# c \\\n  d\n").unwrap();
        assert_eq!(
            (&*settings[0].key, &*settings[0].value, &*settings[0].place),
            ("A", "b  d", "u:2")
        );
        assert!(parse("u", "[Service]\nA=b\n--c\n").unwrap_err().to_string().starts_with("u:3: "));
    }

    #[test]
    fn variables_expand_as_in_the_manual() {
        let variables =
            [("A", "one 'two two'"), ("E", "")].map(|(k, v)| (k.into(), v.into())).into();
        for (word, expected) in [
            ("$A", &["one", "two two"][..]),
            ("x${A}y", &["xone 'two two'y"]),
            ("$E", &[]),
            ("${E}", &[""]),
            ("x$A $${A} 5%%", &["x$A ${A} 5%"]),
        ] {
            assert_eq!(expand(word, &variables).unwrap(), expected, "{word}");
        }
    }

    #[test]
    fn an_environment_file_has_the_shell_s_quotes_and_no_expansion() {
        let read =
            environment_file("# c\n A = b \"c\"  \nB=\"x \\\"\ny \"\nC='$D\\'\nD=e\\\nf\nnoise\n");
        let read: Vec<_> = read.iter().map(|(key, value)| format!("{key}={value}")).collect();
        assert_eq!(read, ["A=b \"c\"", "B=x \"\ny ", "C=$D\\", "D=ef"]);
    }

    proptest! {
        #![proptest_config(crate::fuzzing::config())]

        #[test]
        fn any_text_comes_back_from_a_unit_as_it_was(text in "[^\0]{0,12}|[ \"'\\\\$%{}aA;#\n]{0,12}") {
            let unit = format!("[S]\nK=x \\\n{}\n", quote(&literal(&text)));
            let words = split(&parse("u", &unit).unwrap()[0].value).unwrap();
            prop_assert_eq!(expand(&words[1], &BTreeMap::new()).unwrap(), [text]);
        }

        #[test]
        fn fuzz_units(text in "([\\[\\]=\\\\\"'$%{} \n#;xuU0-9aé]|\\[S\\]\n){0,60}") {
            for setting in parse("u", &text).into_iter().flatten() {
                for word in split(&setting.value).into_iter().flatten() {
                    prop_assert_eq!(split(&quote(&word)).unwrap(), [word.clone()]);
                    let _ = expand(&word, &environment_file(&text).into_iter().collect());
                }
            }
        }
    }
}
