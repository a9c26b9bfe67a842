//! Comparing what a command printed with what its page shows.

use podrun_integration::{Host, Test, tests};

pub(super) fn tests() -> Vec<Test> {
    tests![only_white_space_and_the_named_values_may_differ.rootless()]
}

/// Stands for a varying value. No page has one.
const ANY: &str = "\0";

/// Whether the lines are the same, apart from the width of white space. Each of the `varying`
/// values of `shown` stands for any text within its line.
pub(super) fn matches(shown: &str, varying: &[String], printed: &str) -> bool {
    let mut pattern = shown.to_owned();
    for value in varying {
        assert!(pattern.contains(value), "the output does not show {value:?}");
        pattern = pattern.replace(value, ANY);
    }
    let patterns = lines(&pattern);
    let printed = lines(printed);
    patterns.len() == printed.len()
        && patterns.iter().zip(&printed).all(|(pattern, line)| line_matches(pattern, line))
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, later)) = pattern.split_once(ANY) else {
        return pattern == line;
    };
    let Some(rest) = line.strip_prefix(start) else {
        return false;
    };
    (1..=rest.len()).filter_map(|length| rest.get(length..)).any(|end| line_matches(later, end))
}

fn only_white_space_and_the_named_values_may_differ(_: &Host) {
    let shown = "ID    AGE  STATE\n5bc0  now  running\n";
    let varying = ["5bc0", "now"].map(str::to_owned);
    for (printed, is_match) in [
        ("ID\tAGE\tSTATE\n77aa\t2 seconds ago\trunning\n", true),
        ("ID AGE STATE\n77aa now exited\n", false),
        ("ID AGE STATE\n77aa running\n", false),
        ("ID AGE STATE\n77aa now running late\n", false),
        ("ID AGE STATE\n77aa now running\nwarning: more\n", false),
        ("ID AGE STATE\n", false),
        ("UUID AGE STATE\n77aa now running\n", false),
    ] {
        assert_eq!(matches(shown, &varying, printed), is_match, "{printed}");
    }
}
