//! What `RegexRouter` makes of a topic's name. The sink keeps the real name, and renames only the topic's folder.

use std::collections::BTreeMap;

use s3sink_api::layout::{Pattern, Rewriting};
use serde_json::{Value, json};

use super::options::Options;
use super::predicate::{Predicate, Test, read_pattern};
use super::{WAY_OUT, spec_field};
use crate::import::draft::Draft;

pub const UNKNOWN_NAMES: &str = "needs the names that an earlier RegexRouter gives, which topics.regex leaves open; \
                                 list the topics with --set topics.regex= --set topics=…";

pub struct Topics {
    /// Each topic's name after the routers so far, by its real name. It is empty if a pattern selects the topics.
    names: BTreeMap<String, String>,
    routes: Vec<Route>,
    /// The key of the last router.
    key: String,
}

/// A `topic` segment.
#[derive(Clone)]
struct Route {
    pattern: String,
    to: String,
}

impl Topics {
    pub fn of(draft: &Draft) -> Self {
        let listed = spec_field::<Vec<String>>(draft, "/kafka/topics").unwrap_or_default();
        let names = listed.into_iter().map(|name| (name.clone(), name)).collect();
        Self { names, routes: Vec::new(), key: String::new() }
    }

    /// Whether a step can tell what a record's topic is called at this point of the chain.
    pub fn are_known(&self) -> bool {
        self.routes.is_empty() || !self.names.is_empty()
    }

    /// The real and the present name of each topic that has another name by now.
    pub fn renamed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.names.iter().filter(|(real, name)| real != name).map(|(real, name)| (real.as_str(), name.as_str()))
    }

    /// The condition that the topic's present name matches.
    pub fn condition(&self, pattern: &str) -> Value {
        if self.renamed().next().is_none() {
            return json!({"topic": {}, "matches": pattern});
        }
        let matching: Vec<_> = self.names.iter().filter(|(_, name)| matches(pattern, name)).map(|it| it.0).collect();
        if matching.is_empty() {
            return json!({"not": {"topic": {}, "in": Vec::from_iter(self.names.keys())}});
        }
        json!({"topic": {}, "in": matching})
    }

    pub fn route(&mut self, options: &mut Options<'_>, predicate: &Predicate) -> Option<()> {
        let pattern = read_pattern(options, "regex")?;
        let plain = Route { to: read_replacement(options, &pattern)?, pattern };
        let mut route = if self.may_match_in_part(&plain) { plain.as_java() } else { plain };
        match &predicate.test {
            Test::None => {}
            // The router's groups come first, so that they keep their numbers.
            Test::Topic(test) => {
                let sign = if predicate.is_negated { '!' } else { '=' };
                route.pattern = format!("(?=(?:{})$)(?{sign}(?:{test})$).*", route.pattern);
            }
            Test::Header(_) | Test::Tombstone => {
                let cause = "would give one topic two folders, and a router can depend only on the topic's name";
                return options.refuse("predicate", format_args!("{cause}; {WAY_OUT}"));
            }
        }
        let rewriting = match route.rewriting() {
            Ok(rewriting) => rewriting,
            Err(problem) => return options.refuse("regex", format_args!("cannot name a folder: {problem}")),
        };
        self.names.values_mut().for_each(|name| *name = rewriting.apply(name));
        self.routes.push(route);
        self.key = options.key("type");
        Some(())
    }

    fn may_match_in_part(&self, route: &Route) -> bool {
        if self.names.is_empty() {
            return ["|", "*?", "+?", "??", "}?"].iter().any(|sign| route.pattern.contains(sign));
        }
        let (Ok(whole), Ok(java)) = (route.rewriting(), route.as_java().rewriting()) else { return false };
        self.names.values().any(|name| whole.apply(name) != java.apply(name))
    }

    pub fn set_folder(&self, draft: &mut Draft) {
        if self.routes.is_empty() {
            return;
        }
        let Some(Route { pattern, to }) = self.single_route() else {
            let cause = "no one pattern names the folders as these routers do together; join them into one RegexRouter";
            return draft.block(&self.key, cause);
        };
        let mut segments = spec_field(draft, "/partitionBy").unwrap_or_else(|| vec![json!({"kafkaPartition": {}})]);
        let segment = json!({"topic": {"match": pattern, "to": to}});
        match segments.iter_mut().find(|segment| segment["topic"].is_object()) {
            None => segments.insert(0, segment),
            Some(own) if own["topic"]["to"].is_null() => *own = segment,
            Some(own) if own["topic"]["to"] == "" => {}
            Some(_) => {
                let cause = "renames a topic whose folder has more than its name, which is not supported";
                return draft.block(&self.key, format_args!("{cause}; {WAY_OUT}"));
            }
        }
        draft.set("partitionBy", segments);
        draft.note(&self.key, "only the topic's folder gets the new name; the names of objects keep the real topic");
    }

    fn single_route(&self) -> Option<Route> {
        if let [route] = self.routes.as_slice() {
            return Some(route.clone());
        }
        let gives_the_names = |route: &Route| {
            route.rewriting().is_ok_and(|it| self.names.iter().all(|(real, name)| it.apply(real) == *name))
        };
        let candidates = self.routes.iter().cloned().chain(self.routes_by_affixes());
        candidates.filter(|_| !self.names.is_empty()).find(gives_the_names)
    }

    /// Each way to keep a part of the first renamed topic and to replace what is around it, the longest part first.
    fn routes_by_affixes(&self) -> Vec<Route> {
        let Some((real, name)) = self.renamed().next() else { return Vec::new() };
        let all: Vec<_> = self.renamed().map(|(real, _)| quote(real)).collect();
        let mut routes = vec![Route { pattern: all.join("|"), to: quote_replacement(name) }];
        for length in (1..=real.len()).rev() {
            for start in 0..=real.len() - length {
                let Some(kept) = real.get(start..start + length) else { continue };
                let Some((before, after)) = name.split_once(kept) else { continue };
                let pattern = format!("{}(.*){}", quote(&real[..start]), quote(&real[start + length..]));
                let to = format!("{}${{1}}{}", quote_replacement(before), quote_replacement(after));
                routes.push(Route { pattern, to });
            }
        }
        routes
    }
}

impl Route {
    fn rewriting(&self) -> Result<Rewriting, String> {
        Rewriting::new(Some(&self.pattern), Some(&self.to))
    }

    /// Once all of a name matches, the router replaces the first match that it finds, which may be a shorter one.
    fn as_java(&self) -> Self {
        let Self { pattern, to } = self;
        Self { pattern: format!("(?=(?:{pattern})(?<rest>.*))(?:{pattern})"), to: format!("{to}${{rest}}") }
    }
}

fn read_replacement(options: &mut Options<'_>, pattern: &str) -> Option<String> {
    const OPTION: &str = "replacement";
    let check = |to: &str| Rewriting::new(Some(pattern), Some(to)).map(drop);
    // A named group looks like an unresolved reference.
    let given = options.draft.peek(&options.key(OPTION)).map(String::from);
    if let Some(to) = given.filter(|to| !to.contains("{{") && check(to).is_ok()) {
        options.accept(OPTION);
        return Some(to);
    }
    options.required(OPTION)?;
    options.refuse(OPTION, "has a $ that names no group of regex, or ends in a backslash")
}

fn matches(pattern: &str, name: &str) -> bool {
    Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(name) == Some(true))
}

/// No other character of a topic's name is special.
fn quote(name: &str) -> String {
    name.replace('.', r"\.")
}

fn quote_replacement(text: &str) -> String {
    text.replace('\\', r"\\").replace('$', r"\$")
}
