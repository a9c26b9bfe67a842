//! The links within the README and the manual.

use std::path::Path;

use podrun_integration::{Host, Test, paths, tests};

use super::page::Page;

pub(super) fn tests() -> Vec<Test> {
    tests![every_relative_link_leads_to_a_file_and_a_heading.rootless()]
}

fn every_relative_link_leads_to_a_file_and_a_heading(_: &Host) {
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in links(&page).filter(|link| !link.contains("://")) {
            checked += 1;
            if !leads_somewhere(&page, link) {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert!(checked > 0);
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

fn links(page: &Page) -> impl Iterator<Item = &str> {
    page.prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0))
}

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let mut target = page.path.clone();
    if !file.is_empty() {
        target = Path::new(&page.path).with_file_name(file).display().to_string();
    }
    if !paths::repository(&target).exists() {
        return false;
    }
    anchor.is_empty() || anchors(&Page::read(&target)).any(|known| known == anchor)
}

/// The anchor that GitHub gives each heading.
fn anchors(page: &Page) -> impl Iterator<Item = String> {
    page.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        anchor.retain(|letter| letter.is_alphanumeric() || letter == '-' || letter == '_');
        anchor
    })
}
