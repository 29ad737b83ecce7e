//! Chooses a type for the values that were seen at one place, and notes what a reader should know about it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use s3sink_api::S3SinkSpec;
use s3sink_api::layout::Layout;
use s3sink_api::spec::{OutputTypes, TimeUnit};

use super::scalar::Numbers;
use super::seen::{MOST_LEVELS, Seen};
use super::stated;
use crate::wording::counted;

/// A type is chosen if this many of the values fit it.
const LEAST_PERCENT: u64 = 90;
const DECIMAL_DIGITS: u64 = 38;
const LONGEST_NAME: usize = 256;
/// A name is rare if at most one in this many objects has it, and so many rare names make a map.
const RARITY: u64 = 20;
/// So many names with numbers in them, each in at most half of the objects, make a map.
const MANY_NUMBERED_NAMES: usize = 5;
const MOST_NAMES_LISTED: usize = 10;

pub struct Chooser {
    coerce: bool,
    has_nanos: bool,
    rest: String,
    stated: HashMap<String, String>,
    notes: Vec<String>,
    /// The places that held nothing to go by.
    unknown: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Object,
    Array,
    Boolean,
    Number,
    Date,
    Time,
    Text,
    Json,
}

impl Chooser {
    pub fn new(spec: &S3SinkSpec) -> Self {
        let layout = Layout::of(spec);
        let default_types = if layout.connect.is_some() { OutputTypes::Exact } else { OutputTypes::Portable };
        Self {
            coerce: layout.coerce,
            has_nanos: spec.output.types.unwrap_or(default_types) == OutputTypes::Exact,
            rest: layout.rest_column.unwrap_or_default(),
            stated: stated::types(spec),
            notes: Vec::new(),
            unknown: Vec::new(),
        }
    }

    pub fn note(&mut self, path: &str, note: impl AsRef<str>) {
        let colon = if path.is_empty() { "" } else { ": " };
        self.notes.push(format!("{path}{colon}{}", note.as_ref()));
    }

    /// Notes that these fields get no column or member.
    pub fn leave(&mut self, path: &str, count: usize, why: &str) {
        if count > 0 {
            self.note(path, format!("{} will be in {}: {why}", counted(count as u64, "field"), self.rest));
        }
    }

    pub fn into_notes(mut self) -> Vec<String> {
        if !self.unknown.is_empty() {
            let mut names = self.unknown[..self.unknown.len().min(MOST_NAMES_LISTED)].join(", ");
            if self.unknown.len() > MOST_NAMES_LISTED {
                names += &format!(" and {} more", self.unknown.len() - MOST_NAMES_LISTED);
            }
            self.note(&names, "always null or empty, so the type is one that takes anything");
        }
        self.notes
    }

    pub fn is_stated(&self, path: &str) -> bool {
        self.stated.contains_key(path)
    }

    /// The type of a top-level field, and its unit if it needs one. If the type is longer than `room`, it is `json`.
    pub fn column(&mut self, name: &str, seen: &Seen, room: usize) -> (String, Option<TimeUnit>) {
        let (notes, unknown) = (self.notes.len(), self.unknown.len());
        let chosen = self.choose(name, seen, true);
        if chosen.len() > room {
            self.notes.truncate(notes);
            self.unknown.truncate(unknown);
            self.note(name, "json, since a type for all its fields would be too long");
            return ("json".into(), None);
        }
        let is_time = !self.is_stated(name) && self.kind(seen, true).0 == Kind::Time;
        (chosen, self.numbers(seen).time_unit().filter(|_| is_time))
    }

    fn choose(&mut self, path: &str, seen: &Seen, can_have_unit: bool) -> String {
        if let Some(stated) = self.stated.get(path) {
            return stated.clone();
        }
        if seen.values() == 0 {
            self.unknown.push(path.into());
            return if self.coerce { "string" } else { "json" }.into();
        }
        let (kind, fitting) = self.kind(seen, can_have_unit);
        let chosen = match kind {
            Kind::Object | Kind::Array if seen.is_too_deep => {
                self.note(path, format!("json, since it is more than {MOST_LEVELS} levels deep"));
                return "json".into();
            }
            Kind::Object => self.object(path, seen),
            Kind::Array => {
                let items = self.choose(&format!("{path}[]"), seen.items.as_deref().unwrap_or(&Seen::default()), false);
                format!("array<{items}>")
            }
            Kind::Boolean => "boolean".into(),
            Kind::Number => self.number(path, seen),
            Kind::Date => "date".into(),
            Kind::Time => self.time(path, seen),
            Kind::Text => "string".into(),
            Kind::Json => "json".into(),
        };
        if let Some(mix) = mix(seen, kind) {
            let name = chosen.split('<').next().unwrap_or_default();
            let misfits = match seen.values() - fitting {
                0 => String::new(),
                count => format!("; {count} will be null, and kept in {}", self.rest),
            };
            self.note(path, format!("{name}, for {mix}{misfits}"));
        }
        chosen
    }

    /// The numbers that a column would read as such.
    fn numbers(&self, seen: &Seen) -> Numbers {
        if self.coerce { seen.numbers.and(seen.texts.numbers) } else { seen.numbers }
    }

    /// The first kind that enough values fit, and how many do. A kind that would misread a value is not tried.
    fn kind(&self, seen: &Seen, can_have_unit: bool) -> (Kind, u64) {
        let Seen { texts, booleans, arrays, objects, .. } = *seen;
        let (all, numbers) = (seen.values(), self.numbers(seen));
        let coerced = |count: u64| if self.coerce { count } else { 0 };
        let has_codes = coerced(texts.codes) > 0;
        let are_flags = numbers.zero_or_one == numbers.count;
        let flags = booleans + coerced(texts.booleans + if are_flags { seen.numbers.count } else { 0 });
        let are_times = numbers.count == 0
            || numbers.time_unit().is_some_and(|unit| can_have_unit || unit == TimeUnit::Milliseconds);
        let is_mostly_text = is_enough(texts.count, all) || (self.coerce && arrays + objects == 0);
        [
            (Kind::Object, objects, true),
            (Kind::Array, arrays, true),
            (Kind::Boolean, flags, booleans > 0),
            (Kind::Date, texts.dates, texts.times == 0),
            (Kind::Time, texts.dates + texts.times + numbers.count, texts.times > 0 && are_times && !has_codes),
            (
                Kind::Number,
                numbers.count + texts.not_finite,
                seen.numbers.count * 2 >= numbers.count.max(1) && !has_codes,
            ),
        ]
        .into_iter()
        .find(|&(_, fitting, is_possible)| is_possible && is_enough(fitting, all))
        .map(|(kind, fitting, _)| (kind, fitting))
        .unwrap_or(match is_mostly_text {
            true => (Kind::Text, if self.coerce { all } else { texts.count }),
            false => (Kind::Json, all),
        })
    }

    fn number(&mut self, path: &str, seen: &Seen) -> String {
        let numbers = self.numbers(seen);
        let is_finite = seen.texts.not_finite == 0;
        // Prices that happen to be round are written as 8.0, and the next may not be round.
        let is_whole = numbers.beyond_bigint == 0 && is_finite;
        let is_written_whole = numbers.with_point * 2 <= numbers.count;
        if let Some(unit) = numbers.time_unit().filter(|_| is_named_as_time(path)) {
            self.note(path, format!("may be a time; if so, make it a timestamp and set the column's unit to {unit:?}"));
        }
        if is_whole && (is_written_whole || numbers.beyond_double > 0) {
            return "bigint".into();
        }
        let are_large_ids =
            numbers.scale == 0 && is_written_whole && is_finite && numbers.whole_digits <= DECIMAL_DIGITS;
        if numbers.beyond_double == 0 && !are_large_ids {
            return "double".into();
        }
        let chosen = match numbers.whole_digits + numbers.scale {
            ..=DECIMAL_DIGITS if is_finite => format!("decimal({DECIMAL_DIGITS},{})", numbers.scale),
            _ if self.coerce => "string".into(),
            _ => "json".into(),
        };
        let (count, narrower) =
            if are_large_ids { (numbers.beyond_bigint, "bigint") } else { (numbers.beyond_double, "double") };
        let rounds = self.coerce && chosen.starts_with("decimal");
        let later = if rounds { "; a later one with more digits after the point is rounded" } else { "" };
        self.note(path, format!("{chosen}, since a {narrower} cannot hold {}{later}", counted(count, "number")));
        chosen
    }

    fn time(&mut self, path: &str, seen: &Seen) -> String {
        let texts = &seen.texts;
        if let Some(unit) = self.numbers(seen).time_unit() {
            self.note(path, format!("its numbers are read as {unit:?} since 1970"));
        }
        if texts.times_without_offset > 0 {
            self.note(
                path,
                format!("{} with no offset will be read as UTC", counted(texts.times_without_offset, "time")),
            );
        }
        if texts.times_with_nanos > 0 {
            if self.has_nanos {
                return "timestamp(9)".into();
            }
            let times = counted(texts.times_with_nanos, "time");
            self.note(
                path,
                format!("{times} will be cut to microseconds; with output.types: Exact, it is timestamp(9)"),
            );
        }
        "timestamp".into()
    }

    fn object(&mut self, path: &str, seen: &Seen) -> String {
        if seen.pooled.is_some() || names_are_data(seen) {
            self.note(path, "a map, since its names look like data");
            return format!("map<string,{}>", self.choose(&format!("{path}.*"), seen.clone().pool(), false));
        }
        if seen.members.is_empty() {
            self.unknown.push(path.into());
            return "json".into();
        }
        let mut members = self.nameable(path, seen, |name| !name.contains('`'));
        let (mut taken, mut repeated) = (HashSet::new(), HashSet::new());
        for (name, _) in commonest_first(&members) {
            if !taken.insert(name.to_lowercase()) {
                let why = "readers would confuse it with a name that differs only in case";
                self.note(&format!("{path}.{name}"), format!("will be in {}, since {why}", self.rest));
                repeated.insert(name);
            }
        }
        members.retain(|(name, _)| !repeated.contains(name));
        let members = members.into_iter().map(|(name, member)| {
            let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let quote = if is_word { "" } else { "`" };
            format!("{quote}{name}{quote}:{}", self.choose(&format!("{path}.{name}"), member, false))
        });
        match members.collect::<Vec<_>>() {
            members if members.is_empty() => "json".into(),
            members => format!("struct<{}>", members.join(",")),
        }
    }

    /// The members whose names can be declared. The other names may be data, so no note has them.
    pub fn nameable<'a>(
        &mut self,
        path: &str,
        seen: &'a Seen,
        is_allowed: fn(&str) -> bool,
    ) -> Vec<(&'a str, &'a Seen)> {
        let mut members: Vec<_> = seen.members.iter().map(|(name, member)| (name.as_str(), member)).collect();
        let all = members.len();
        members.retain(|(name, _)| {
            (1..=LONGEST_NAME).contains(&name.chars().count()) && !name.contains(char::is_control) && is_allowed(name)
        });
        self.leave(
            path,
            all - members.len(),
            "a name is empty or too long, or has a character that cannot be declared",
        );
        let all = members.len();
        members.retain(|(name, member)| !is_id(name) || member.occurrences() * 2 > seen.objects);
        self.leave(path, all - members.len(), "a name looks like an id");
        members
    }
}

pub fn commonest_first<'a>(members: &[(&'a str, &'a Seen)]) -> Vec<(&'a str, &'a Seen)> {
    let mut sorted = members.to_vec();
    sorted.sort_by_key(|(_, member)| Reverse(member.occurrences()));
    sorted
}

fn is_enough(some: u64, all: u64) -> bool {
    some * 100 >= all * LEAST_PERCENT
}

/// The counts, if the values are of several kinds.
fn mix(seen: &Seen, chosen: Kind) -> Option<String> {
    let texts = &seen.texts;
    let if_with_numbers = |count: u64| if seen.numbers.count > 0 { count } else { 0 };
    let mut kinds = vec![
        (if_with_numbers(texts.numbers.count), "quoted number"),
        (if_with_numbers(texts.codes), "code"),
        (if seen.booleans > 0 { texts.booleans } else { 0 }, "quoted boolean"),
        (texts.dates, "date"),
        (texts.times, "time"),
    ];
    let told_apart: u64 = kinds.iter().map(|(count, _)| count).sum();
    // A few dates among other texts are no conflict.
    if chosen == Kind::Text && texts.count == seen.values() && told_apart * 2 < texts.count {
        return None;
    }
    kinds.extend([
        (texts.count - told_apart, "text"),
        (seen.numbers.count, "number"),
        (seen.booleans, "boolean"),
        (seen.objects, "object"),
        (seen.arrays, "array"),
    ]);
    kinds.retain(|(count, _)| *count > 0);
    kinds.sort_by_key(|(count, _)| Reverse(*count));
    let mut kinds: Vec<_> = (kinds.into_iter())
        .map(|(count, noun)| counted(count, noun) + if noun == "code" { " with 0 or + first" } else { "" })
        .collect();
    let last = kinds.pop().filter(|_| !kinds.is_empty())?;
    Some(format!("{} and {last}", kinds.join(", ")))
}

/// Whether most of the members that came had an id for a name, or one of many rare or numbered names.
fn names_are_data(seen: &Seen) -> bool {
    let is_rare = |member: &Seen| member.occurrences() * RARITY <= seen.objects || member.occurrences() == 1;
    let is_numbered = |name: &str, member: &Seen| digits(name) >= 2 && member.occurrences() * 2 <= seen.objects;
    let rare = seen.members.iter().filter(|(_, member)| is_rare(member)).count();
    // In a handful of objects, every name is rare.
    let has_many_rare = rare as u64 >= RARITY && seen.objects * 2 >= RARITY;
    let has_many_numbered =
        seen.members.iter().filter(|(name, member)| is_numbered(name, member)).count() >= MANY_NUMBERED_NAMES;
    let (mut data, mut all) = (0, 0);
    for (name, member) in &seen.members {
        all += member.occurrences();
        if is_id(name) || (has_many_rare && is_rare(member)) || (has_many_numbered && is_numbered(name, member)) {
            data += member.occurrences();
        }
    }
    data * 2 > all
}

/// A number, a date, an address, a UUID or the like.
fn is_id(name: &str) -> bool {
    let is_email = name.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
    is_email || digits(name) >= 6 || (digits(name) > 0 && !name.contains(char::is_alphabetic))
}

fn digits(name: &str) -> usize {
    name.bytes().filter(u8::is_ascii_digit).count()
}

fn is_named_as_time(path: &str) -> bool {
    let name = path.rsplit('.').next().unwrap_or(path);
    let lower = name.to_lowercase();
    lower.split(['_', '-']).any(|word| matches!(word, "at" | "ts" | "ms" | "when"))
        || ["At", "Ts", "Ms"].iter().any(|end| name.ends_with(end))
        || ["time", "date", "epoch", "created", "modified", "expire"].iter().any(|part| lower.contains(part))
}
