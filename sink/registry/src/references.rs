//! Chooses among the versions that a schema's references lead to, and puts them in order.
//!
//! References may lead to several versions of one name, though the producer wrote with one. Avro's bytes can be read only
//! with that one, which in Confluent's clients is the first that is met. The other formats name their fields, so they take
//! the highest version: an older one would drop the fields that were added since.

use std::collections::{HashMap, HashSet};

use s3sink_api::spec::InputFormat;
use s3sink_format::Reference;

use crate::fetched::{Fetched, Link};

/// `reached` has every schema that `links` lead to.
pub fn choose(format: InputFormat, links: &[Link], reached: &HashMap<Link, Fetched>) -> Vec<Reference> {
    let is_avro = format == InputFormat::Avro;
    let mut by_version: Vec<_> = reached.keys().collect();
    by_version.sort_by_cached_key(|link| (version(link), link.path.last().cloned()));
    let highest: HashMap<_, _> = by_version.into_iter().map(|link| (unversioned(link), link)).collect();

    let (mut references, mut seen) = (Vec::new(), HashSet::new());
    // A link comes up twice: when it is met, and again once all that it refers to is listed.
    let mut stack: Vec<_> = links.iter().rev().map(|link| (link, false)).collect();
    while let Some((link, is_due)) = stack.pop() {
        let link = if is_avro { link } else { highest[&unversioned(link)] };
        if is_due {
            references.push(Reference { name: link.name.clone(), text: reached[link].text.clone() });
        } else if seen.insert((&link.name, (!is_avro).then_some(&link.path))) {
            stack.push((link, true));
            stack.extend(reached[link].links.iter().rev().map(|link| (link, false)));
        }
    }
    references
}

fn unversioned(link: &Link) -> (&str, &[String]) {
    (&link.name, &link.path[..link.path.len() - 1])
}

/// Such as `10` or Apicurio's `v2.1.0`. One with no digits, such as `latest`, is above every number.
fn version(link: &Link) -> Vec<u64> {
    let runs = link.path.last().into_iter().flat_map(|version| version.split(|c: char| !c.is_ascii_digit()));
    let numbers: Vec<_> = runs.filter_map(|digits| digits.parse().ok()).collect();
    if numbers.is_empty() { vec![u64::MAX] } else { numbers }
}
