//! The host's configuration file. Each key is the name of a global flag.

use std::io::{ErrorKind, Read};
use std::path::Path;

use podrun_runtime::{Context, Error, Result};
use toml::de::{DeTable, DeValue};

use super::globals::{Flag, Globals, Value};
use super::installation::Options;

const DEFAULT_FILE: &str = "/etc/podrun/config.toml";
const SIZE_LIMIT: u64 = 1 << 20;

/// Applies the keys of the file that `options` names. An `overridden` one is only checked.
pub(super) fn apply(options: &mut Options, overridden: impl Fn(&str) -> bool) -> Result<()> {
    let named = options.config.take();
    let path = named.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
    let mut text = String::new();
    match std::fs::File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => return Ok(()),
        file => file
            .and_then(|file| file.take(SIZE_LIMIT + 1).read_to_string(&mut text))
            .context(|| format!("cannot read the configuration {}", path.display()))?,
    };
    if text.len() as u64 > SIZE_LIMIT {
        return Err(Error::invalid(format!("{} is larger than 1 MiB", path.display())));
    }
    apply_text(&text, options, overridden).map_err(|(offset, error)| {
        let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        error.about(format_args!("{}:{line}", path.display()))
    })
}

/// An error comes with the offset of its cause.
fn apply_text(
    text: &str,
    options: &mut Options,
    overridden: impl Fn(&str) -> bool,
) -> Result<(), (usize, Error)> {
    let table = DeTable::parse(text).map_err(|error| {
        (error.span().map_or(0, |span| span.start), Error::invalid(error.message()))
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let mut discarded = Options::default();
    for (key, value) in entries {
        let flag = flag_for(key.get_ref()).map_err(|error| (key.span().start, error))?;
        let options = if overridden(flag.name) { &mut discarded } else { &mut *options };
        apply_value(flag, value.get_ref(), options)
            .map_err(|error| (key.span().start, error.about(flag.name)))?;
    }
    Ok(())
}

fn flag_for(key: &str) -> Result<&'static Flag> {
    if matches!(key, "config" | "dry-run") {
        return Err(Error::invalid(format!("{key} can only be given on the command line")));
    }
    Globals::flag(key).ok_or_else(|| {
        let help = match super::nearest(key, Globals::flags().map(|flag| flag.name)) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "each key is the name of a global flag: see `podrun --help`".to_owned(),
        };
        Error::invalid(format!("there is no key {key:?}")).with_help(help)
    })
}

fn apply_value(flag: &Flag, value: &DeValue<'_>, options: &mut Options) -> Result<()> {
    match (flag.value, value) {
        (Value::List(_), DeValue::Array(items)) if items.is_empty() => {
            // Taken as no setting, an empty list of allowed paths would allow them all.
            Err(Error::invalid("the list is empty").with_help("add an item, or remove the key"))
        }
        (Value::List(_), DeValue::Array(items)) => {
            items.iter().try_for_each(|item| (flag.apply)(options, &scalar(item.get_ref())?))
        }
        (Value::List(shape), DeValue::Table(pairs)) if shape.contains('=') => {
            pairs.iter().try_for_each(|(key, value)| {
                (flag.apply)(options, &format!("{}={}", key.get_ref(), scalar(value.get_ref())?))
            })
        }
        (Value::One("LIST"), DeValue::Array(items)) => {
            let items: Result<Vec<_>> = items.iter().map(|item| scalar(item.get_ref())).collect();
            flag.apply_text(options, &items?.join(","))
        }
        _ => flag.apply_text(options, &scalar(value)?),
    }
}

/// A value as it would be typed after its flag.
fn scalar(value: &DeValue<'_>) -> Result<String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Boolean(on) => Ok(on.to_string()),
        DeValue::Integer(number) if number.radix() == 10 => Ok(number.as_str().to_owned()),
        other => Err(Error::invalid(format!("a value of type {} does not fit", other.type_str()))
            .with_help("write it in quotes, as it would follow the flag")),
    }
}
