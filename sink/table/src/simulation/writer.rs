//! Stands for the engines: it declares entries, publishes their objects in any order, and notes shortfalls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use s3sink_api::layout::{Layout, TableLayout};
use s3sink_engine::buffer::DEAD_LETTER_SCHEMA;
use s3sink_format::record::Record;
use s3sink_format::table::{Field, Type};
use s3sink_format::{Format, NoRegistry, Verdict};
use s3sink_ledger::{
    self as ledger, Contents, DeclaredObject, EntryShortfall, Offset, Position, Range, Shortfall, Standing,
    TOPIC_VERSION, TablePosition, TopicId,
};
use serde_json::json;

use super::world::{SimulatedTable, World, pause};

pub struct Object {
    pub key: String,
    pub folder: String,
    pub rows: Vec<i64>,
    pub bytes: Bytes,
}

pub fn layout_for(table: TableLayout) -> Layout {
    let output = json!({"format": "Parquet", "columns": [{"name": "n", "type": "bigint"}]});
    Layout { table: Some(table), ..s3sink_testkit::layout(json!({"output": output, "partitionBy": []})) }
}

/// One for each partition of the table. Each is named after its first row.
pub fn objects_of(layout: &Layout, rows: impl IntoIterator<Item = i64>) -> Vec<Object> {
    let format = Format::new(layout, &NoRegistry).unwrap();
    let (mut decoder, mut folders) = (format.decoder("t", 0, 0), BTreeMap::<_, (_, Vec<_>, Vec<_>)>::new());
    for n in rows {
        let value = json!({"n": n}).to_string();
        let record = Record { value: Some(value.as_bytes()), ..Record::default() };
        let Verdict::Store { folder, rows: [Some(row), ..], .. } = decoder.decode(&record) else {
            panic!("a row does not fit")
        };
        let (_, numbers, raw) =
            folders.entry(folder.to_owned()).or_insert_with(|| (row.shape.clone(), Vec::new(), Vec::new()));
        numbers.push(n);
        raw.extend(row.parts.concat());
    }
    let objects = folders.into_iter().map(|(folder, (shape, rows, raw))| {
        let (mut encoder, mut out) = (shape.encoder(), Vec::new());
        encoder.write(raw, rows.len() as u64, &mut out).and_then(|()| encoder.end_block(true, &mut out)).unwrap();
        Object {
            key: format.object_key("t", 0, &folder, rows[0], "", &*shape),
            folder,
            rows,
            bytes: out.concat().into(),
        }
    });
    objects.collect()
}

pub struct Writer {
    world: Arc<World>,
    table: SimulatedTable,
    topic_id: usize,
    standing: Standing,
    next_row: i64,
    columns: Vec<Field>,
    /// With their entry, its token, and their place in it.
    unpublished: Vec<(u64, String, usize, Object)>,
}

impl Writer {
    pub fn new(world: Arc<World>) -> Self {
        let observer = world.clone();
        let table = world.table().observed(move |kind| observer.note(kind.label()));
        let columns = vec![Field::new(0, "n", false, Type::Long)];
        Self { world, table, topic_id: 0, standing: Standing::default(), next_row: 0, columns, unpublished: Vec::new() }
    }

    pub async fn write(&mut self, entries: usize) {
        for _ in 0..entries {
            if self.world.chance(0.03) {
                self.columns.push(Field::new(0, &format!("c{}", self.columns.len()), false, Type::String));
            }
            // A table that has diverged is not written for.
            if let Ok(Some(opened)) = self.table.open(Some(&self.columns)).await {
                self.prune(&opened.position);
                self.declare_batch(layout_for(self.table.layout(&opened.metadata).unwrap()));
            }
            let is_last_of_topic = self.world.chance(0.02);
            let left = if is_last_of_topic || self.world.chance(0.7) { 0 } else { 3 };
            self.publish_down_to(left).await;
            if is_last_of_topic {
                self.world.note("new topic");
                (self.topic_id, self.standing) = (self.topic_id + 1, Standing::default());
            }
        }
        self.publish_down_to(0).await;
    }

    fn declare_batch(&mut self, layout: Layout) {
        let start = self.next_row;
        self.next_row += 1 + self.world.below(4) as i64;
        let (mut objects, number, token) =
            (objects_of(&layout, start..self.next_row), self.number(), format!("token{start}"));
        let declared = |key: &str, folder: &str, schema: &str, records: usize| DeclaredObject {
            key: key.into(),
            folder: folder.into(),
            schema: schema.into(),
            partition: Some(0),
            first_offset: Offset(start),
            records: records as u64,
            hash: None,
        };
        let mut list = Vec::from_iter(objects.iter().map(|it| declared(&it.key, &it.folder, "table", it.rows.len())));
        list.extend(self.world.chance(0.1).then(|| declared("letters.json", "", DEAD_LETTER_SCHEMA, 1)));
        if objects[0].rows.len() > 1 && self.world.chance(0.1) {
            self.world.note("short object");
            objects[0] = objects_of(&layout, objects[0].rows[..1].to_vec()).remove(0);
        }
        self.unpublished
            .extend(objects.into_iter().enumerate().map(|(place, object)| (number, token.clone(), place, object)));
        let (kind, dead_letters, listed, leader_epoch, through_ms, jumps) = Default::default();
        let range =
            Range { partition: 0, kind, start: Offset(start), end: Offset(self.next_row), dead_letters, listed };
        self.standing
            .positions
            .insert(0, Position { next: range.end, leader_epoch, entry: number, kind, through_ms, jumps });
        self.standing.token = token;
        self.declare(vec![range], Some(&layout), None, list);
    }

    fn number(&self) -> u64 {
        if self.standing.version == 0 { 0 } else { self.standing.number + 1 }
    }

    fn declare(
        &mut self,
        ranges: Vec<Range>,
        layout: Option<&Layout>,
        shortfall: Option<EntryShortfall>,
        objects: Vec<DeclaredObject>,
    ) {
        (self.standing.number, self.standing.version) = (self.number(), TOPIC_VERSION);
        self.standing.unfinished = BTreeSet::from_iter(self.unpublished.iter().map(|(number, ..)| *number));
        let layout = layout.map(|layout| ledger::encode_layout(layout).unwrap());
        let contents = Contents { clock_ms: 0, ranges, layout, layout_version: None, skipped: 0, shortfall, objects };
        let (id, mut state) = (format!("id{}", self.topic_id), self.world.state());
        state.create(
            &self.table.entry_key(&id, self.standing.number),
            contents.to_topic_entry(&self.standing, 0),
            None,
        );
        state.demand.ledger = Some(TopicId(id.into()));
    }

    async fn publish_down_to(&mut self, left: usize) {
        while self.unpublished.len() > left {
            pause(self.world.below(30)).await;
            let (entry, token, place, object) = self.unpublished.swap_remove(self.world.below(self.unpublished.len()));
            if self.unpublished.is_empty() && self.standing.positions[&0].entry == entry && self.world.chance(0.05) {
                self.world.note("shortfall");
                let shortfall = EntryShortfall { entry, objects: vec![Shortfall { object: place, records: 0 }] };
                self.declare(Vec::new(), None, Some(shortfall), Vec::new());
            } else {
                let mut state = self.world.state();
                state.create(&object.key, object.bytes, Some(&token));
                state.published.extend(object.rows);
            }
        }
    }

    /// As a worker does: only what the table has taken, and never the head.
    fn prune(&self, position: &TablePosition) {
        let id = format!("id{}", self.topic_id);
        for number in (1..position.next_of(&id).min(self.standing.number))
            .filter(|_| self.world.slip.is_none() && self.world.chance(0.1))
        {
            self.world.state().files.remove(&self.table.entry_key(&id, number));
            self.world.note("pruned");
        }
    }
}
