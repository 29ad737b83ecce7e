//! Counts of the values that were seen at one place in the records.

use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;

use super::scalar::{Numbers, Text};

/// Objects and arrays below this many levels are not looked into.
pub const MOST_LEVELS: usize = 10;
/// An object with more names is a map.
pub const MOST_MEMBERS: usize = 500;
/// Further names at the top level are not counted.
pub const MOST_TOP_LEVEL_NAMES: usize = 20_000;

#[derive(Clone, Default)]
pub struct Seen {
    pub nulls: u64,
    pub booleans: u64,
    pub numbers: Numbers,
    pub texts: Texts,
    pub arrays: u64,
    /// The elements of all the arrays.
    pub items: Option<Box<Seen>>,
    pub objects: u64,
    /// In the order in which they first came.
    pub members: Vec<(String, Seen)>,
    positions: HashMap<String, usize>,
    /// All members as one, in place of `members`, once there are too many names.
    pub pooled: Option<Box<Seen>>,
    pub is_too_deep: bool,
}

/// `count` is of all texts, and the others are of some.
#[derive(Clone, Copy, Default)]
pub struct Texts {
    pub count: u64,
    pub numbers: Numbers,
    pub codes: u64,
    pub booleans: u64,
    pub not_finite: u64,
    pub dates: u64,
    pub times: u64,
    pub times_without_offset: u64,
    pub times_with_nanos: u64,
}

impl Seen {
    /// `json` is one value with no space around it. It is read as text, since a parsed number has lost digits.
    pub fn add(&mut self, json: &str, depth: usize) -> serde_json::Result<()> {
        match json.as_bytes().first() {
            None | Some(b'n') => self.nulls += 1,
            Some(b't' | b'f') => self.booleans += 1,
            Some(b'"') => self.texts.add(&serde_json::from_str::<String>(json)?),
            Some(b'[') => {
                self.arrays += 1;
                self.is_too_deep |= depth > MOST_LEVELS;
                if !self.is_too_deep {
                    for item in serde_json::from_str::<Vec<&RawValue>>(json)? {
                        self.items.get_or_insert_default().add(item.get(), depth + 1)?;
                    }
                }
            }
            Some(b'{') => {
                self.objects += 1;
                self.is_too_deep |= depth > MOST_LEVELS;
                if !self.is_too_deep {
                    self.add_members(json, depth)?;
                }
            }
            Some(_) => self.numbers = self.numbers.and(Numbers::of(json)),
        }
        Ok(())
    }

    fn add_members(&mut self, json: &str, depth: usize) -> serde_json::Result<()> {
        // Of a repeated name the last counts, as for a column. The values' addresses give the order back.
        let mut members = Vec::from_iter(serde_json::from_str::<BTreeMap<String, &RawValue>>(json)?);
        members.sort_by_key(|(_, value)| value.get().as_ptr());
        for (name, value) in members {
            if depth > 0 {
                self.member(name, MOST_MEMBERS).add(value.get(), depth + 1)?;
            } else if self.members.len() < MOST_TOP_LEVEL_NAMES || self.positions.contains_key(&name) {
                self.member(name, usize::MAX).add(value.get(), 1)?;
            }
        }
        Ok(())
    }

    fn member(&mut self, name: String, most: usize) -> &mut Self {
        let known = self.positions.get(&name).copied();
        if known.is_none() && (self.pooled.is_some() || self.members.len() >= most) {
            return self.pool();
        }
        let position = known.unwrap_or_else(|| {
            self.positions.insert(name.clone(), self.members.len());
            self.members.push((name, Self::default()));
            self.members.len() - 1
        });
        &mut self.members[position].1
    }

    /// Forgets the members' names.
    pub fn pool(&mut self) -> &mut Self {
        self.positions = HashMap::new();
        let pooled = self.pooled.get_or_insert_default();
        std::mem::take(&mut self.members).into_iter().for_each(|(_, member)| pooled.absorb(member));
        pooled
    }

    fn absorb(&mut self, other: Self) {
        self.nulls += other.nulls;
        self.booleans += other.booleans;
        self.numbers = self.numbers.and(other.numbers);
        self.texts.absorb(other.texts);
        self.arrays += other.arrays;
        self.objects += other.objects;
        self.is_too_deep |= other.is_too_deep;
        if let Some(items) = other.items {
            self.items.get_or_insert_default().absorb(*items);
        }
        if let Some(pooled) = other.pooled {
            self.pool().absorb(*pooled);
        }
        for (name, member) in other.members {
            self.member(name, MOST_MEMBERS).absorb(member);
        }
    }

    /// How many values were not null.
    pub fn values(&self) -> u64 {
        self.booleans + self.numbers.count + self.texts.count + self.arrays + self.objects
    }

    /// How often the field was there.
    pub fn occurrences(&self) -> u64 {
        self.values() + self.nulls
    }
}

impl Texts {
    fn add(&mut self, text: &str) {
        self.count += 1;
        match Text::of(text) {
            Text::Number => self.numbers = self.numbers.and(Numbers::of(text)),
            Text::Code => self.codes += 1,
            Text::Boolean => self.booleans += 1,
            Text::NotFinite => self.not_finite += 1,
            Text::Date => self.dates += 1,
            Text::Time { has_offset, has_nanos } => {
                self.times += 1;
                self.times_without_offset += u64::from(!has_offset);
                self.times_with_nanos += u64::from(has_nanos);
            }
            Text::Other => {}
        }
    }

    fn absorb(&mut self, other: Self) {
        self.count += other.count;
        self.numbers = self.numbers.and(other.numbers);
        self.codes += other.codes;
        self.booleans += other.booleans;
        self.not_finite += other.not_finite;
        self.dates += other.dates;
        self.times += other.times;
        self.times_without_offset += other.times_without_offset;
        self.times_with_nanos += other.times_with_nanos;
    }
}
