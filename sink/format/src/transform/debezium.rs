//! The `debezium` step: from a change event to the row that it is about.

use s3sink_api::layout::parse_single_path;
use s3sink_api::spec::{self, Deletes};

use super::find::{last_at, member, root_object};
use super::tree::{At, BOOLEAN, Mode, Shape, Tree};
use super::watch::{Matches, PathId, PathWatch};
use crate::error::ValueError;

const TRUNCATE: &str = "is a truncate event, which says that all of its table's rows are gone; \
    to go on without such events, put filter: {drop: {path: op, equals: t}} first";
const WRAPPED: &str = "is wrapped in schema and payload; set input.value.format to ConnectJson";
const INCOMPLETE: &str = "has before or after but lacks op or source, so later steps would miss what they hide in it";

pub struct Debezium {
    pub deletes: Deletes,
    /// A later step hides fields of the row.
    pub guards_hidden: bool,
    envelope: PathId,
    added: Vec<Added>,
    /// The paths `op`, `source`, `before` and `after`.
    members: [[String; 1]; 4],
}

struct Added {
    id: PathId,
    name: String,
    steps: Vec<String>,
}

impl Debezium {
    pub fn new(debezium: &spec::Debezium, place: &str, watch: &mut PathWatch) -> Result<Self, String> {
        let envelope = watch.add(place, "after");
        let add = |path: &String| {
            let steps = parse_single_path(path)?;
            Ok(Added { id: watch.add(&format!("{place}.add"), path), name: format!("__{}", steps.join("_")), steps })
        };
        let added = debezium.add.iter().map(add).collect::<Result<_, String>>()?;
        let members = ["op", "source", "before", "after"].map(|name| [name.to_owned()]);
        Ok(Self { deletes: debezium.deletes.unwrap_or_default(), guards_hidden: false, envelope, added, members })
    }

    /// Returns whether the record stays. A prototype stands for deletes, or else for all other events.
    pub fn apply(
        &self,
        tree: &mut Tree<'_>,
        stands_for_deletes: bool,
        matches: &Matches,
        scratch: &mut Vec<u8>,
    ) -> Result<bool, ValueError> {
        let Some(event) = root_object(tree)? else { return Ok(!tree.is_tombstone()) };
        let [op, source, before, after] = self.members.each_ref().map(|steps| last_at(tree, event, steps));
        let [op, source, before, after] = [op?, source?, before?, after?].map(|found| found.map(|(at, _)| at));
        let has_row = before.or(after).is_some();
        let Some((op, source)) = op.zip(source).filter(|_| has_row) else {
            return self.check_other(tree, event, has_row).map(|()| true);
        };
        matches.note(self.envelope, true);
        let is_prototype = tree.mode == Mode::Prototype;
        let is_delete = match if is_prototype { &[] } else { tree.text(op, scratch)? } {
            _ if is_prototype => stands_for_deletes,
            b"c" | b"r" | b"u" => false,
            b"d" => true,
            b"t" => return Err(TRUNCATE.into()),
            _ => return Err("is a change event whose op is none of c, r, u and d".into()),
        };
        if is_delete && self.deletes == Deletes::Drop {
            return Ok(false);
        }
        let row = if is_delete { before } else { after };
        let row = match row {
            Some(row) if tree.open(row)? == Shape::Object => row,
            _ if is_prototype && is_delete => return Ok(false),
            _ if is_delete => {
                return Err("is a delete with no row in before; set deletes: Drop to go on without it".into());
            }
            _ => {
                return Err(
                    "is a change event with no object in after; for MongoDB's, cast that to a struct first".into()
                );
            }
        };
        self.added.iter().try_for_each(|added| added.copy_to(tree, row, [event, source], matches))?;
        if self.deletes == Deletes::Flag {
            let flag = tree.new_node()?;
            tree.set_datum(flag, BOOLEAN, |out| out.push(is_delete.into()))?;
            tree.set_member(row, "__deleted", flag)?;
        }
        tree.set_root(row);
        Ok(true)
    }

    /// Heartbeats and schema changes pass, since a pattern may take in their topics. An event in another form does not.
    #[cold]
    fn check_other(&self, tree: &Tree<'_>, value: At, has_row: bool) -> Result<(), ValueError> {
        let is_wrapped = ["schema", "payload"].iter().all(|name| member(tree, value, name).is_some());
        ValueError::unless(tree.mode != Mode::Json || !is_wrapped, WRAPPED)?;
        ValueError::unless(tree.mode == Mode::Prototype || !(has_row && self.guards_hidden), INCOMPLETE)
    }
}

impl Added {
    /// As in Debezium's own transform, a name that the event lacks is looked for in its source.
    fn copy_to(
        &self,
        tree: &mut Tree<'_>,
        row: At,
        [event, source]: [At; 2],
        matches: &Matches,
    ) -> Result<(), ValueError> {
        let found = match last_at(tree, event, &self.steps)? {
            None => last_at(tree, source, &self.steps)?
                .map(|(at, is_optional)| (at, is_optional || tree.is_nullable(source))),
            found => found,
        };
        matches.note(self.id, found.is_some());
        let copy = match found {
            Some((at, is_optional)) => tree.copy(at).inspect(|&copy| tree.make_nullable(copy, is_optional))?,
            None if tree.mode == Mode::Prototype => return Ok(()),
            None => tree.new_node()?,
        };
        tree.set_member(row, &self.name, copy)
    }
}
