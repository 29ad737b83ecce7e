//! As much of an Avro schema as it takes to find where each row of a block ends.

use std::collections::HashMap;

use s3sink_format::DatumReader;
use serde_json::value::RawValue;

/// Deeper than any schema or value that a worker writes.
const MAX_DEPTH: usize = 2_000;

/// Read a level at a time, since a schema may nest deeper than the JSON parser goes.
type Members<'a> = HashMap<String, &'a RawValue>;

/// The first is the row's. One names another by its index.
#[derive(Default)]
pub struct Shapes {
    shapes: Vec<Shape>,
    by_name: HashMap<String, usize>,
}

enum Shape {
    Fixed(usize),
    Number,
    Sized,
    Array(usize),
    Map(usize),
    Record(Vec<usize>),
    Union(Vec<usize>),
}

impl Shapes {
    pub fn parse(schema: &[u8]) -> Option<Self> {
        let mut shapes = Self::default();
        shapes.add(serde_json::from_slice(schema).ok()?, "", 0)?;
        Some(shapes)
    }

    /// Takes the first row off a block.
    pub fn split_row<'a>(&self, block: &mut &'a [u8]) -> Option<&'a [u8]> {
        let mut reader = DatumReader(block);
        self.skip(0, &mut reader, 0)?;
        block.split_off(..block.len() - reader.0.len())
    }

    fn add(&mut self, schema: &RawValue, namespace: &str, depth: usize) -> Option<usize> {
        let (index, depth) = (self.shapes.len(), Some(depth + 1).filter(|&depth| depth < MAX_DEPTH)?);
        self.shapes.push(Shape::Fixed(0));
        self.shapes[index] = if let Ok(branches) = serde_json::from_str::<Vec<&RawValue>>(schema.get()) {
            Shape::Union(branches.iter().map(|branch| self.add(branch, namespace, depth)).collect::<Option<_>>()?)
        } else {
            let members: Members<'_> = serde_json::from_str(schema.get()).unwrap_or_default();
            let namespace = self.name(index, &members, namespace);
            match text(members.get("type").unwrap_or(&schema))?.as_str() {
                "null" => Shape::Fixed(0),
                "boolean" => Shape::Fixed(1),
                "float" => Shape::Fixed(4),
                "double" => Shape::Fixed(8),
                "fixed" => Shape::Fixed(members.get("size")?.get().parse().ok()?),
                "int" | "long" | "enum" => Shape::Number,
                "bytes" | "string" => Shape::Sized,
                "array" => Shape::Array(self.add(members.get("items")?, &namespace, depth)?),
                "map" => Shape::Map(self.add(members.get("values")?, &namespace, depth)?),
                "record" | "error" if members.contains_key("fields") => {
                    let fields: Vec<Members<'_>> = serde_json::from_str(members["fields"].get()).ok()?;
                    let fields = fields.iter().map(|field| self.add(field.get("type")?, &namespace, depth));
                    Shape::Record(fields.collect::<Option<_>>()?)
                }
                name => return self.by_name.get(&full_name(name, &namespace)).or(self.by_name.get(name)).copied(),
            }
        };
        Some(index)
    }

    /// Notes the name of a type that has one. Gives the namespace of what is inside the type.
    fn name(&mut self, index: usize, members: &Members<'_>, enclosing: &str) -> String {
        let member = |name: &str| text(members.get(name)?);
        let is_named = matches!(member("type").as_deref(), Some("record" | "error" | "enum" | "fixed"));
        let Some(name) = member("name").filter(|_| is_named) else { return enclosing.to_owned() };
        let name = full_name(&name, member("namespace").as_deref().unwrap_or(enclosing));
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace).to_owned();
        self.by_name.insert(name, index);
        namespace
    }

    fn skip(&self, index: usize, reader: &mut DatumReader<'_>, depth: usize) -> Option<()> {
        let depth = Some(depth + 1).filter(|&depth| depth < MAX_DEPTH)?;
        match &self.shapes[index] {
            Shape::Fixed(bytes) => reader.take(*bytes).ok().map(drop),
            Shape::Number => reader.varint().ok().map(drop),
            Shape::Sized => reader.bytes().ok().map(drop),
            Shape::Array(items) => skip_items(reader, |reader| self.skip(*items, reader, depth)),
            Shape::Map(values) => {
                skip_items(reader, |reader| reader.bytes().ok().and_then(|_| self.skip(*values, reader, depth)))
            }
            Shape::Record(fields) => fields.iter().try_for_each(|&field| self.skip(field, reader, depth)),
            Shape::Union(branches) => self.skip(*reader.choice(branches).ok()?, reader, depth),
        }
    }
}

fn skip_items(reader: &mut DatumReader<'_>, skip: impl Fn(&mut DatumReader<'_>) -> Option<()>) -> Option<()> {
    while let count @ 1.. = reader.block_count().ok()? {
        for _ in 0..count {
            let before = reader.0.len();
            skip(reader)?;
            // Then all the items are empty, however many a damaged block claims.
            if reader.0.len() == before {
                break;
            }
        }
    }
    Some(())
}

fn text(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_every_kind_of_type_are_split() {
        let schema = br#"{"type":"record","name":"Node","namespace":"a","fields":[
            {"name":"id","type":{"type":"fixed","name":"Id","size":2}},
            {"name":"again","type":"Id"},
            {"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
            {"name":"tags","type":{"type":"map","values":{"type":"array","items":"boolean"}}},
            {"name":"kind","type":{"type":"enum","name":"b.Kind","symbols":["x"]}},
            {"name":"next","type":["null","a.Node","string","float","b.Kind"]}]}"#;
        let leaf: &[u8] = &[1, 2, 3, 4, 0x80, 1, 2, 2, b'k', 4, 1, 0, 0, 0, 0, 0];
        let parent = [&[1, 2, 3, 4, 5, 0, 0, 2], leaf].concat();
        let (shapes, block) = (Shapes::parse(schema).unwrap(), [&parent, leaf, &leaf[..9]].concat());
        let mut rest = &block[..];
        assert_eq!([(); 3].map(|()| shapes.split_row(&mut rest)), [Some(&parent[..]), Some(leaf), None]);
    }

    #[test]
    fn a_deep_schema_is_read_and_a_damaged_one_is_refused() {
        let deep = format!(r#"{}"int"{}"#, r#"{"type":"array","items":"#.repeat(200), "}".repeat(200));
        assert_eq!(Shapes::parse(deep.as_bytes()).unwrap().split_row(&mut &[2, 0, 0, 9][..]), Some(&[2, 0, 0][..]));
        for damaged in [r#""Unknown""#, r#"{"type":"fixed","name":"a"}"#, "{", "7"] {
            assert!(Shapes::parse(damaged.as_bytes()).is_none(), "{damaged}");
        }
        let endless = Shapes::parse(br#"{"type":"record","name":"a","fields":[{"name":"b","type":"a"}]}"#).unwrap();
        assert_eq!(endless.split_row(&mut &[0][..]), None);
    }
}
