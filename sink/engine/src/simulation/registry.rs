//! The model of a schema registry, as each worker's cache sees it.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use s3sink_api::report::Reason;
use s3sink_api::spec::InputFormat;
use s3sink_format::{DecodeError, Document, NoRegistry, SchemaId, SchemaKey, SchemaSource};
use s3sink_ledger::Fault;

use super::plan::pick;

pub const SCHEMAS: [u32; 3] = [1, 2, RARE];
/// The one that some runs withhold or remove.
pub const RARE: u32 = 3;

const TEXT: &str = r#"{"type": "object", "required": ["id", "tenant", "pad"],
    "properties": {"id": {"type": "integer"}, "tenant": {"type": "integer"}, "pad": {"type": "string"}}}"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Pending,
    Unavailable,
    Unknown,
    Schema,
}

type Outcome = Result<Arc<Document>, DecodeError>;

#[derive(Clone, Default)]
pub struct Schemas(Arc<Mutex<HashMap<u32, Outcome>>>);

impl SchemaSource for Schemas {
    fn get(&self, key: &SchemaKey) -> Outcome {
        let SchemaId::Number(id) = key.id else { return NoRegistry.get(key) };
        self.0.lock().get(&id).cloned().unwrap_or_else(|| NoRegistry.get(key))
    }
}

pub fn draw_schema(random: &mut Rng) -> u32 {
    if random.u8(..25) == 0 { RARE } else { pick(random, &SCHEMAS[..2]) }
}

pub fn answer(schemas: &Schemas, id: u32, answer: Answer) {
    let outcome = match answer {
        Answer::Pending => Err(DecodeError::Wait(None)),
        Answer::Unavailable => Err(DecodeError::Wait(Some(Fault::new(Reason::RegistryUnavailable, "injected")))),
        Answer::Unknown => Err(DecodeError::Bad("names a schema that is not in the registry".into())),
        Answer::Schema => {
            Ok(Arc::new(Document { format: InputFormat::JsonSchema, text: TEXT.into(), references: Vec::new() }))
        }
    };
    schemas.0.lock().insert(id, outcome);
}
