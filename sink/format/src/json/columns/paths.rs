//! Gathers the values of columns that have a `path` into one flat object, which is then converted as any other.

use s3sink_api::layout::{array_index, parse_column_path};
use s3sink_api::spec::Column;

use crate::datum::UndeclaredPaths;
use crate::error::ValueError;
use crate::json::{JsonReader, PathTree, Span, find, push_name, scan};

pub struct ColumnPaths {
    /// The first leg of each column's path.
    tree: PathTree,
    /// Each column's name, and the legs that are followed in every element.
    columns: Vec<(String, Vec<Vec<String>>)>,
    taken: Taken,
}

/// The parts of a value that some column takes.
#[derive(Default)]
struct Taken {
    is_whole: bool,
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

    /// Replaces `out`. `found` is working space.
    pub fn gather(&self, text: &[u8], found: &mut Vec<Span>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        found.resize(self.columns.len(), Span::MISSING);
        scan(text, &self.tree, found)?;
        ValueError::unless(text.starts_with(b"{"), "is not an object, which output.columns needs")?;
        out.clear();
        out.push(b'{');
        for ((name, legs), span) in self.columns.iter().zip(found) {
            push_name(name.as_bytes(), out.len() == 1, out);
            push_each(span.of(text), legs, out).map_err(|error| error.inside(name))?;
        }
        out.push(b'}');
        Ok(())
    }

    /// Whether the text has anything that no column takes.
    pub fn leaves_out(&self, text: &[u8], undeclared: &mut UndeclaredPaths) -> Result<bool, ValueError> {
        Ok(!self.taken.covers(&mut JsonReader::new(text), undeclared)?)
    }
}

fn push_each(value: Option<&[u8]>, legs: &[Vec<String>], out: &mut Vec<u8>) -> Result<(), ValueError> {
    let (Some(array @ [b'[', ..]), [leg, rest @ ..]) = (value, legs) else {
        let value = value.unwrap_or(b"null");
        ValueError::unless(legs.is_empty() || value == b"null", "is not an array where its path has []")?;
        out.extend_from_slice(value);
        return ValueError::check_row(out);
    };
    let mut reader = JsonReader::new(array);
    let mut more = reader.open(b']', 0)?;
    out.push(b'[');
    while more {
        push_each(find(reader.value(0)?, leg)?, rest, out)?;
        more = reader.next(b']')?;
        out.extend(more.then_some(b','));
    }
    out.push(b']');
    Ok(())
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
            let is_it = |step: &str| name.map_or_else(|| array_index(step) == Some(index), |name| name.is(step));
            let named = self.members.iter().find(|(step, _)| is_it(step)).map(|(_, taken)| taken);
            let first = undeclared.paths.len();
            let is_covered = match named.or(self.each.as_deref().filter(|_| name.is_none())) {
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
