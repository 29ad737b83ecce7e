//! `s3sink-format`, under the names that this crate exported before the two were split.

use s3sink_api::layout::Layout;
pub use s3sink_format::{Decoder, Encoder, FileType as Shape, Row, Verdict, plain_lines};
pub use s3sink_registry::Schemas;

/// A wrapper, since the original takes any source of schemas, and so a caller's `&Default::default()` would have no type.
pub struct Format(s3sink_format::Format);

impl Format {
    pub fn new(layout: &Layout, schemas: &Schemas) -> Result<Self, String> {
        s3sink_format::Format::new(layout, schemas).map(Self)
    }

    pub fn decoder<'a>(&'a self, topic: &'a str, partition: i32, clock_ms: i64) -> Decoder<'a> {
        self.0.decoder(topic, partition, clock_ms)
    }

    pub fn object_key(
        &self,
        topic: &str,
        partition: i32,
        folder: &str,
        first_offset: i64,
        id_suffix: &str,
        shape: &dyn Shape,
    ) -> String {
        self.0.object_key(topic, partition, folder, first_offset, id_suffix, shape)
    }

    pub fn next_wallclock_boundary_ms(&self, clock_ms: i64) -> Option<i64> {
        self.0.next_wallclock_boundary_ms(clock_ms)
    }

    pub fn reads_headers(&self) -> bool {
        self.0.reads_headers()
    }
}
