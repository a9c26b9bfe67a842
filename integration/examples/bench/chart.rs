//! The chart: a bar for each target, whose length is podrun's figure as a share of the peer's.

use std::fmt::Write;

use crate::figure::Figure;

const LABELS: f64 = 470.0;
/// The length of a ratio of 1.
const SCALE: f64 = 280.0;
/// A longer bar is cut off.
const LONGEST: f64 = 1.25;
const LINE: f64 = 24.0;
const TOP: f64 = 44.0;

/// An SVG document.
pub(crate) fn draw(figures: &[Figure]) -> String {
    let mut bars = String::new();
    let mut y = TOP;
    for figure in figures {
        for peer in &figure.peers {
            let Some(target) = peer.target else { continue };
            let (ratio, colour) =
                (figure.ratio(peer), if figure.beats(peer) { "#2f7fbf" } else { "#d1603d" });
            let (length, mark) = (ratio.min(LONGEST) * SCALE, LABELS + target.min(LONGEST) * SCALE);
            let (work, name, baseline) = (escape(&figure.work), escape(&peer.name), y + 12.0);
            writeln!(
                bars,
                "<text x='{}' y='{baseline}' text-anchor='end'>{work} \
                 <tspan fill='#777'>/ {name}</tspan></text>\n\
                 <rect x='{LABELS}' y='{y}' width='{length:.1}' height='16' fill='{colour}'/>\n\
                 <path d='M{mark:.1} {}v20' stroke='#222' stroke-width='1.5'/>\n\
                 <text x='{}' y='{baseline}'>{ratio:.2}x</text>",
                LABELS - 10.0,
                y - 2.0,
                LABELS + LONGEST * SCALE + 8.0,
            )
            .unwrap();
            y += LINE;
        }
    }
    let (width, height, one) = (LABELS + LONGEST * SCALE + 60.0, y + 24.0, LABELS + SCALE);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='sans-serif' font-size='12' fill='#222'>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n\
         <text x='16' y='24' font-size='14'>podrun's median as a share of its peer's. \
         Shorter is better, and a tick marks the target.</text>\n\
         <path d='M{one} {}V{y}' stroke='#999' stroke-dasharray='3'/>\n\
         <text x='{one}' y='{}' text-anchor='middle' fill='#777'>the peer</text>\n{bars}</svg>\n",
        TOP - 6.0,
        y + 14.0,
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
