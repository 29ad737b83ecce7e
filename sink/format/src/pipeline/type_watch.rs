//! Notices when a column has one type in some objects of a folder and another in others.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use s3sink_api::report::TypeChange;

use super::reading::MISFIT_MARK;
use crate::file_type::FileType;
use crate::schema::{ColumnTypes, fingerprint};

/// Past this it starts afresh, and may miss a change.
const MAX_BYTES: usize = 1 << 20;
const MAX_TYPES_IN_FOLDER: usize = 8;
const MAX_CHANGES: usize = 20;
const MAX_OTHERS: usize = 10;
const PLACE_BYTES: usize = 128;

#[derive(Default)]
pub struct TypeWatch(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    /// The latest types of each topic, folder and extension, as hashes of their topics and ids.
    places: HashMap<u128, Vec<u128>>,
    types: HashMap<u128, SeenType>,
    bytes: usize,
    /// The latest of each topic.
    changes: BTreeMap<String, TypeChange>,
}

struct SeenType {
    columns: Arc<ColumnTypes>,
    has_misfit: bool,
}

impl TypeWatch {
    pub fn note(&self, topic: &str, folder: &str, file_type: &dyn FileType, clock_ms: i64) {
        let Some(columns) = file_type.columns() else { return };
        let place = fingerprint([topic, folder, file_type.extension()].join("\0").as_bytes());
        let id = fingerprint([topic, file_type.id()].join("\0").as_bytes());
        let has_misfit = file_type.id().contains(MISFIT_MARK);
        let Seen { places, types, bytes, changes } = &mut *self.0.lock();
        if *bytes > MAX_BYTES {
            (*places, *types, *bytes) = Default::default();
        }
        let earlier = places.entry(place).or_default();
        if earlier.contains(&id) {
            return;
        }
        let mut others = earlier.iter().rev().filter_map(|other| types.get(other));
        if let Some((other, conflict)) =
            others.find_map(|other| Some((other, other.columns.conflicts(columns).next()?)))
            && (changes.len() < MAX_CHANGES || changes.contains_key(topic) || changes.pop_first().is_some())
        {
            let [topic, folder] = [topic, folder].map(String::from);
            let ([column, from, to], is_misfit) = (conflict.map(String::from), has_misfit || other.has_misfit);
            let others =
                other.columns.conflicts(columns).skip(1).take(MAX_OTHERS).map(|[name, ..]| name.into()).collect();
            let at = Timestamp::from_millisecond(clock_ms).unwrap_or_default();
            changes.insert(topic.clone(), TypeChange { topic, folder, column, from, to, others, is_misfit, at });
        }
        earlier.push(id);
        earlier.drain(..earlier.len().saturating_sub(MAX_TYPES_IN_FOLDER));
        *bytes += PLACE_BYTES;
        types.entry(id).or_insert_with(|| {
            // Topics with one schema share its columns.
            *bytes += PLACE_BYTES + columns.memory_bytes() / Arc::strong_count(columns);
            SeenType { columns: columns.clone(), has_misfit }
        });
    }

    pub fn changes(&self) -> Vec<TypeChange> {
        self.0.lock().changes.values().cloned().collect()
    }
}
