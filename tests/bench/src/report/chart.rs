//! The speeds as a bar chart in SVG, for the workloads that have a peer.

use crate::results::{Measurement, Results};
use crate::workload::{self, Contender};

const WIDTH: f64 = 760.0;
const LABEL_WIDTH: f64 = 190.0;
const LONGEST_BAR: f64 = 500.0;
const ROW_HEIGHT: f64 = 19.0;
const OUR_COLOUR: &str = "#1f6fb5";
const PEER_COLOUR: &str = "#a0a7ae";

pub fn svg(results: &Results) -> String {
    let workloads = workload::all(workload::EVENTS_UNIT)
        .into_iter()
        .filter(|workload| workload.contenders.iter().any(|contender| contender.is_peer()));
    let groups: Vec<(_, Vec<&Measurement>)> = workloads
        .map(|workload| {
            let entries =
                workload.contenders.iter().filter_map(|&contender| results.finished(workload.name, contender));
            (workload.title, entries.collect())
        })
        .collect();
    let top_speed = groups.iter().flat_map(|(_, entries)| entries).map(|entry| entry.speed()).fold(1.0, f64::max);

    let heading = "MB of JSON per CPU-second; longer is better";
    let (mut shapes, mut y) = (vec![format!(r#"<text x="12" y="24" font-size="15">{heading}</text>"#)], 30.0);
    for (title, entries) in groups.iter().filter(|(_, entries)| !entries.is_empty()) {
        y += ROW_HEIGHT * 1.4;
        shapes.push(format!(r#"<text x="12" y="{y:.0}" font-weight="bold">{title}</text>"#));
        for entry in entries {
            y += ROW_HEIGHT;
            let (speed, name) = (entry.speed(), &entry.contender);
            let is_ours = [Contender::S3sink, Contender::TopicScope, Contender::Transforms]
                .iter()
                .any(|ours| name == ours.name());
            let colour = if is_ours { OUR_COLOUR } else { PEER_COLOUR };
            let (length, top) = (speed / top_speed * LONGEST_BAR, y - 12.0);
            shapes.extend([
                format!(r#"<text x="24" y="{y:.0}">{name}</text>"#),
                format!(r#"<rect x="{LABEL_WIDTH}" y="{top:.0}" width="{length:.1}" height="15" fill="{colour}"/>"#),
                format!(r#"<text x="{:.0}" y="{y:.0}">{speed:.0}</text>"#, LABEL_WIDTH + length + 6.0),
            ]);
        }
    }
    let size = format!(r#"width="{WIDTH}" height="{:.0}""#, y + ROW_HEIGHT);
    let opening = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">"#);
    format!("{opening}\n<rect {size} fill=\"white\"/>\n{}\n</svg>\n", shapes.join("\n"))
}
