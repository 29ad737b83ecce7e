//! Whose connector it is, and the stages of an import in which the connectors differ.

mod aiven;
mod cloud;
mod lenses;
mod names;
mod segments;

use super::draft::Draft;
use super::formats::{self, StoredParts};
use super::source::Settings;
use super::{flush, folders, store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Confluent,
    Cloud,
    Aiven,
    Lenses,
}

pub const CLASSES: [(&str, Vendor); 5] = [
    ("io.confluent.connect.s3.S3SinkConnector", Vendor::Confluent),
    ("S3_SINK", Vendor::Cloud),
    ("io.aiven.kafka.connect.s3.AivenKafkaConnectS3SinkConnector", Vendor::Aiven),
    ("io.lenses.streamreactor.connect.aws.s3.sink.S3SinkConnector", Vendor::Lenses),
    ("io.lenses.streamreactor.connect.aws.s3.sink.S3SinkConnectorDeprecated", Vendor::Lenses),
];

/// A connector's keys beyond those of Confluent's, with white space between them. One that ends in a dot is a prefix.
#[derive(Clone, Copy)]
pub struct Keys {
    pub owner: &'static str,
    /// Read when they matter, so one that is left has no effect.
    pub conditional: &'static str,
    /// For what the sink does in its own way.
    pub machinery: &'static str,
}

impl Vendor {
    /// Goes by the class. Where that is missing, or is the short name that two connectors share, it goes by the keys.
    pub fn of(settings: &Settings) -> Self {
        let class = settings.get("connector.class").map_or("", |class| class.trim());
        let has = |keys: &[&str]| keys.iter().any(|&key| settings.contains_key(key));
        match CLASSES.iter().find(|(name, _)| *name == class) {
            Some(&(_, vendor)) => vendor,
            None if class.contains("Aiven") || has(&["aws.s3.bucket.name", "aws_s3_bucket"]) => Self::Aiven,
            None if has(&[lenses::KCQL]) => Self::Lenses,
            None if class.is_empty() && has(&["input.data.format", "output.data.format"]) => Self::Cloud,
            None => Self::Confluent,
        }
    }

    pub fn has_confluents_keys(self) -> bool {
        matches!(self, Self::Confluent | Self::Cloud)
    }

    pub fn keys(self) -> Keys {
        match self {
            Self::Confluent => Keys { owner: "Confluent", conditional: "", machinery: "" },
            Self::Cloud => cloud::KEYS,
            Self::Aiven => aiven::KEYS,
            Self::Lenses => lenses::KEYS,
        }
    }
}

/// The stages, in their order. The defaults are for Confluent's keys.
pub trait Mapping {
    /// `spec.s3`, `spec.input` and `spec.output`.
    fn map_storage(&self, draft: &mut Draft) -> StoredParts {
        store::map(draft);
        formats::map(draft)
    }

    /// `spec.partitionBy`, `spec.flush` and `spec.sizing`.
    fn map_batches(&self, draft: &mut Draft) {
        let clock = folders::map(draft);
        flush::map(draft, clock);
    }

    /// What builds on the transforms and the handling of errors.
    fn finish(&self, _draft: &mut Draft) {}
}

struct Confluent;

impl Mapping for Confluent {}

/// Comes before any other stage, since it may supply keys.
pub fn prepare(draft: &mut Draft) -> Box<dyn Mapping> {
    match draft.vendor {
        Vendor::Confluent => Box::new(Confluent),
        Vendor::Cloud => Box::new(cloud::Cloud::translate(draft)),
        Vendor::Aiven => Box::new(aiven::Aiven::read(draft)),
        Vendor::Lenses => Box::new(lenses::Lenses::read(draft)),
    }
}
