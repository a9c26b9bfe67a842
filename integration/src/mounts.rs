//! Mount tables.

/// One line of a mount table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// Where it is mounted.
    pub target: String,
    /// Its own flags, such as `ro` and `nosuid`.
    pub options: Vec<String>,
    /// Its peer groups, such as `shared:3` and `master:1`.
    pub propagation: Vec<String>,
    /// The kind of file system.
    pub kind: String,
    /// The file system's options.
    pub super_options: Vec<String>,
}

impl Mount {
    /// Whether it carries this flag.
    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|own| own == option)
    }
}

/// The mounts that this process sees.
pub fn table() -> Vec<Mount> {
    parse(&String::from_utf8_lossy(&std::fs::read("/proc/self/mountinfo").unwrap()))
}

/// The topmost mount at `target`, as this process sees it.
pub fn at(target: &str) -> Option<Mount> {
    table().into_iter().rfind(|mount| mount.target == target)
}

/// Reads the text of a `/proc/PID/mountinfo`. Other lines are passed over.
pub fn parse(text: &str) -> Vec<Mount> {
    text.lines().filter_map(parse_line).collect()
}

fn parse_line(line: &str) -> Option<Mount> {
    let list = |text: &str| text.split(',').map(str::to_owned).collect();
    let (own, file_system) = line.split_once(" - ")?;
    let (mut own, mut file_system) = (own.split(' '), file_system.split(' '));
    Some(Mount {
        target: own.nth(4)?.replace("\\040", " ").replace("\\134", "\\"),
        options: list(own.next()?),
        propagation: own.map(str::to_owned).collect(),
        kind: file_system.next()?.to_owned(),
        super_options: list(file_system.nth(1)?),
    })
}
