//! Gathers the values of columns that have a `path` into one flat object, which is then converted as any other.

use s3sink_api::layout::{array_index, parse_column_path};
use s3sink_api::spec::Column;

use crate::datum::UndeclaredPaths;
use crate::error::ValueError;
use crate::json::{JsonReader, JsonString, PathTree, Span, find, push_name, scan};

pub struct ColumnPaths {
    /// The first leg of each column's path.
    tree: PathTree,
    /// Each column's name, and the legs that are followed in every element.
    columns: Vec<(String, Vec<Vec<String>>)>,
    pub taken: Taken,
}

/// The flat object.
#[derive(Default)]
pub struct Gathered {
    pub text: Vec<u8>,
    found: Vec<Span>,
    /// Where each value begins in that text, and in the one that it came from.
    pieces: Vec<(u32, u32)>,
}

/// The parts of a value that some column takes.
#[derive(Default)]
pub struct Taken {
    pub is_whole: bool,
    members: Vec<(String, Taken)>,
    each: Option<Box<Taken>>,
}

impl ColumnPaths {
    pub fn new(columns: &[Column], stored_elsewhere: &[String]) -> Result<Self, String> {
        let mut taken = Taken::default();
        stored_elsewhere.iter().for_each(|name| taken.member(name).is_whole = true);
        let (mut first_legs, mut rest) = (Vec::new(), Vec::new());
        for Column { name, path, .. } in columns {
            let mut legs = path.as_deref().map_or_else(|| Ok(vec![vec![name.clone()]]), parse_column_path)?;
            taken.add(&legs);
            first_legs.push(legs.remove(0));
            rest.push((name.clone(), legs));
        }
        Ok(Self { tree: PathTree::new(&first_legs), columns: rest, taken })
    }

    /// With `keeps_rest`, a value that is not the array that its path asks for is left for that.
    pub fn gather(&self, text: &[u8], keeps_rest: bool, gathered: &mut Gathered) -> Result<(), ValueError> {
        gathered.found.resize(self.columns.len(), Span::MISSING);
        scan(text, &self.tree, &mut gathered.found)?;
        ValueError::unless(text.starts_with(b"{"), "is not an object, which output.columns needs")?;
        gathered.pieces.clear();
        gathered.text.clear();
        gathered.text.push(b'{');
        for (index, (name, legs)) in self.columns.iter().enumerate() {
            push_name(name.as_bytes(), index == 0, &mut gathered.text);
            let value = gathered.found[index].of(text);
            gathered.push_each(keeps_rest.then_some(text), value, legs).map_err(|error| error.inside(name))?;
        }
        gathered.text.push(b'}');
        Ok(())
    }

    /// Whether the text has anything that no column takes.
    pub fn leaves_out(&self, text: &[u8], undeclared: &mut UndeclaredPaths) -> Result<bool, ValueError> {
        Ok(!self.taken.covers(&mut JsonReader::new(text), undeclared)?)
    }
}

impl Gathered {
    /// Where the value that begins here lay before it was gathered.
    pub fn original_position(&self, position: u32) -> u32 {
        let before = &self.pieces[..self.pieces.partition_point(|&(start, _)| start <= position)];
        before.last().map_or(0, |&(start, original)| original + (position - start))
    }

    /// `original` is the whole text, if the rest is kept.
    fn push_each(
        &mut self,
        original: Option<&[u8]>,
        value: Option<&[u8]>,
        legs: &[Vec<String>],
    ) -> Result<(), ValueError> {
        let (Some(array @ [b'[', ..]), [leg, rest @ ..]) = (value, legs) else {
            let fits = legs.is_empty() || value.is_none_or(|value| value == b"null");
            ValueError::unless(fits || original.is_some(), "is not an array where its path has []")?;
            let value = value.filter(|_| fits);
            if let Some((original, value)) = original.zip(value) {
                self.pieces.push((self.text.len() as u32, (value.as_ptr().addr() - original.as_ptr().addr()) as u32));
            }
            self.text.extend_from_slice(value.unwrap_or(b"null"));
            return ValueError::check_row(&self.text);
        };
        let mut reader = JsonReader::new(array);
        let mut more = reader.open(b']', 0)?;
        self.text.push(b'[');
        while more {
            self.push_each(original, find(reader.value(0)?, leg)?, rest)?;
            more = reader.next(b']')?;
            self.text.extend(more.then_some(b','));
        }
        self.text.push(b']');
        Ok(())
    }
}

impl Taken {
    fn add(&mut self, legs: &[Vec<String>]) {
        let Some((leg, rest)) = legs.split_first() else { return };
        let end = leg.iter().fold(self, |taken, step| taken.member(step));
        end.is_whole |= rest.is_empty();
        if !rest.is_empty() {
            end.each.get_or_insert_default().add(rest);
        }
    }

    fn member(&mut self, name: &str) -> &mut Self {
        let position = self.members.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
            self.members.push((name.into(), Self::default()));
            self.members.len() - 1
        });
        &mut self.members[position].1
    }

    /// What is taken of the member of this name, or else of the element at this position.
    pub fn part(&self, name: Option<JsonString<'_>>, index: usize) -> Option<&Self> {
        let is_it = |step: &str| name.map_or_else(|| array_index(step) == Some(index), |name| name.is(step));
        let named = self.members.iter().find(|(step, _)| is_it(step)).map(|(_, taken)| taken);
        named.or(self.each.as_deref().filter(|_| name.is_none()))
    }

    /// May stop short of the value's end once it says no and no more paths are wanted.
    fn covers(&self, reader: &mut JsonReader<'_>, undeclared: &mut UndeclaredPaths) -> Result<bool, ValueError> {
        let closer = match reader.peek() {
            b'{' if !self.is_whole => b'}',
            b'[' if !self.is_whole => b']',
            first => return Ok(reader.skip(0).map(|()| self.is_whole || first == b'n')?),
        };
        let (mut more, mut index, mut covers_all) = (reader.open(closer, 0)?, 0, true);
        while more {
            let name = (closer == b'}').then(|| reader.member_name()).transpose()?;
            let first = undeclared.paths.len();
            let is_covered = match self.part(name, index) {
                Some(taken) => taken.covers(reader, undeclared)?,
                None if undeclared.wants_more() => reader.skip(0).map(|()| false)?,
                None => return Ok(false),
            };
            if let Some(name) = name.filter(|_| !is_covered) {
                let mut unescaped = Vec::new();
                let name = name.text(&mut unescaped);
                match undeclared.paths.len() > first {
                    true => undeclared.put_inside(first, &String::from_utf8_lossy(name)),
                    false => undeclared.note(name),
                }
            }
            covers_all &= is_covered;
            if !covers_all && !undeclared.wants_more() {
                return Ok(false);
            }
            (more, index) = (reader.next(closer)?, index + 1);
        }
        Ok(covers_all)
    }
}
