//! Writes a schema as Avro's JSON, complete in itself.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::schema::{Field, Kind, MAX_DEPTH, MAX_NODES, NodeId, Schema, Unit, type_name, unique};

pub fn write(schema: &Schema) -> Result<String, String> {
    let reserved = ["null", "boolean", "int", "long", "float", "double", "bytes", "string", "array", "map"];
    let mut writer =
        SchemaWriter { schema, names: HashMap::new(), taken: reserved.map(String::from).into(), written: 0 };
    writer.write(schema.root, "", 0)
}

struct SchemaWriter<'a> {
    schema: &'a Schema,
    /// The named types that are defined so far.
    names: HashMap<NodeId, String>,
    taken: HashSet<String>,
    written: usize,
}

impl SchemaWriter<'_> {
    fn write(&mut self, node: NodeId, namespace: &str, depth: usize) -> Result<String, String> {
        // Unnamed types are spelled out wherever they are used, so the text can be far larger than the schema.
        self.written += 1;
        if self.written > 4 * MAX_NODES || depth > 4 * MAX_DEPTH {
            return Err("it is too large to write as an Avro schema".into());
        }
        if let Some(name) = self.names.get(&node) {
            return Ok(format!("\"{name}\""));
        }
        let (type_name, members) = match &self.schema[node] {
            Kind::Union(branches) => return self.union(branches, namespace, depth + 1),
            &Kind::Array(items) => ("array", format!(r#","items":{}"#, self.write(items, namespace, depth + 1)?)),
            &Kind::Map(values) => ("map", format!(r#","values":{}"#, self.write(values, namespace, depth + 1)?)),
            _ => self.other(node, namespace, depth)?,
        };
        let attributes = &self.schema.node(node).attributes;
        Ok(match members.is_empty() && attributes.is_empty() {
            true => format!("\"{type_name}\""),
            false => format!(r#"{{"type":"{type_name}"{members}{attributes}}}"#),
        })
    }

    /// A union may have only one string, though a time that is stored as text is one too. A further one is put in a
    /// record, which has the same bytes.
    fn union(&mut self, branches: &[NodeId], namespace: &str, depth: usize) -> Result<String, String> {
        let (mut texts, mut seen) = (Vec::new(), HashSet::new());
        for &branch in branches {
            let text = self.write(branch, namespace, depth)?;
            texts.push(match type_name(&self.schema[branch]) {
                plain @ ("string" | "bytes" | "int" | "long") if !seen.insert(plain) => {
                    let name = unique("s3sink.Branch".into(), &mut self.taken).replace("s3sink.", "");
                    let fields = format!(r#"[{{"name":"value","type":{text}}}]"#);
                    format!(r#"{{"type":"record","name":"{name}","namespace":"s3sink","fields":{fields}}}"#)
                }
                _ => text,
            });
        }
        Ok(format!("[{}]", texts.join(",")))
    }

    /// A type's name in Avro, and the members that follow it.
    fn other(&mut self, node: NodeId, namespace: &str, depth: usize) -> Result<(&'static str, String), String> {
        let logical = |name: &str| format!(r#","logicalType":"{name}""#);
        let schema = self.schema;
        let (type_name, members) = match &schema[node] {
            Kind::Record(record) => {
                let (naming, namespace) = self.name(node, namespace);
                return Ok(("record", naming + &self.fields(&record.fields, &namespace, depth)?));
            }
            Kind::Enum(symbols) => ("enum", format!(r#","symbols":{}"#, Value::from(symbols.clone()))),
            Kind::Fixed { size } => ("fixed", format!(r#","size":{size}"#)),
            Kind::Uuid { fixed: true } => ("fixed", format!(r#","size":16{}"#, logical("uuid"))),
            Kind::Uuid { fixed: false } => ("string", logical("uuid")),
            Kind::Decimal { precision, scale, size } => {
                let decimal = format!(r#"{},"precision":{precision},"scale":{scale}"#, logical("decimal"));
                size.map_or(("bytes", decimal.clone()), |size| ("fixed", format!(r#","size":{size}{decimal}"#)))
            }
            Kind::Date => ("int", logical("date")),
            Kind::Time(Unit::Millis) => ("int", logical("time-millis")),
            Kind::Time(Unit::Micros) => ("long", logical("time-micros")),
            // Avro has no such type, so readers see a number.
            Kind::Time(Unit::Nanos) => ("long", logical("time-nanos")),
            Kind::Timestamp { unit, utc } => {
                let name = format!("{}timestamp-{unit:?}", if *utc { "" } else { "local-" });
                ("long", logical(&name.to_lowercase()))
            }
            plain => (type_name(plain), String::new()),
        };
        let naming = if matches!(type_name, "enum" | "fixed") { self.name(node, namespace).0 } else { String::new() };
        Ok((type_name, naming + &members))
    }

    /// The members that name a type, and its namespace. Types from different schemas may have had one name.
    fn name(&mut self, node: NodeId, enclosing: &str) -> (String, String) {
        let mut name = self.schema.node(node).name.split('.').map(legal).collect::<Vec<_>>().join(".");
        // From inside a namespace there is no portable way to refer to a type that has none.
        if !name.contains('.') && !enclosing.is_empty() {
            name = format!("{enclosing}.{name}");
        }
        let name = unique(name, &mut self.taken);
        self.names.insert(node, name.clone());
        match name.rsplit_once('.') {
            Some((namespace, short)) => (format!(r#","name":"{short}","namespace":"{namespace}""#), namespace.into()),
            None => (format!(r#","name":"{name}""#), String::new()),
        }
    }

    fn fields(&mut self, fields: &[Field], namespace: &str, depth: usize) -> Result<String, String> {
        let mut taken = fields.iter().map(|field| field.name.clone()).collect();
        let mut texts = Vec::new();
        for Field { name, node, attributes, .. } in fields {
            let name = if legal(name) == *name { name.clone() } else { unique(legal(name), &mut taken) };
            // The default lets a reader with this schema read older objects that lack the field.
            let starts_null = matches!(&self.schema[*node], Kind::Union(branches)
                if branches.first().is_some_and(|&first| self.schema[first] == Kind::Null));
            let default = if starts_null && !attributes.contains(r#","default":"#) { r#","default":null"# } else { "" };
            let field_type = self.write(*node, namespace, depth + 1)?;
            texts.push(format!(r#"{{"name":"{name}","type":{field_type}{default}{attributes}}}"#));
        }
        Ok(format!(r#","fields":[{}]"#, texts.join(",")))
    }
}

/// Avro's names have only ASCII letters, digits and underscores, and do not start with a digit.
fn legal(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}
