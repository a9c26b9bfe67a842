//! Durations as Go writes them, which is how rkt's flags took them: `30m`, `1h30m`, `0.5s`.

use std::time::Duration;

use podrun_runtime::{Error, Result};

/// Reads a duration that is not negative.
pub(crate) fn parse(text: &str) -> Result<Duration> {
    sum(text.strip_prefix('+').unwrap_or(text)).ok_or_else(|| {
        Error::invalid(format!("{text:?} is not a duration such as 0s, 90s, 30m or 1h30m"))
    })
}

fn sum(text: &str) -> Option<Duration> {
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut total, mut rest) = (Duration::ZERO, text);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let seconds = match unit {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        let part = Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?;
        // Go's own limit, 292 years, keeps every later sum with a clock from overflowing.
        total = total.checked_add(part).filter(|total| total.as_nanos() <= i64::MAX as u128)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_spellings() {
        for (text, millis) in
            [("0", 0), ("0s", 0), ("30m0s", 1_800_000), ("1.5h", 5_400_000), ("+1s250ms", 1250)]
        {
            assert_eq!(parse(text).unwrap(), Duration::from_millis(millis), "{text}");
        }
        for text in ["", "5", "s", "-1s", "1d", "1h30", "1..5s", "1 s", "9999999h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::fuzzing::config())]

        #[test]
        fn no_text_panics(text in "([0-9.]{0,25}(h|ms|µs|é)?){0,4}") {
            let _ = parse(&text);
        }
    }
}
