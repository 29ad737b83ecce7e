//! Derives column types from a JSON Schema. Whatever has no one type is kept as JSON text.

mod object;
mod subschema;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use self::object::{Definitions, Object};
use self::subschema::Files;
use crate::registry::Document;
use crate::schema::{Field, Kind, Logical, Meaning, NodeId, Schema, Unit, connect, unique};

/// The field that holds the members which a record's schema gives a type but no name.
const UNNAMED_MEMBERS: &str = "additionalProperties";

/// With `keeps_first_types`, no column that the first release gave a type is widened to JSON text.
pub fn translate(document: &Document, keeps_first_types: bool) -> Result<Schema, String> {
    let files = Files::parse(document)?;
    let mut translator = Translator { keeps_first_types, ..Translator::default() };
    let root = translator.add(&Definitions::one(files.root()), "Row", 0)?;
    let mut schema = translator.schema;
    schema.root = match &schema[root] {
        Kind::Union(branches) if branches.len() == 2 && schema[branches[0]] == Kind::Null => branches[1],
        Kind::Union(_) => schema.add(Kind::Json),
        _ => root,
    };
    Ok(schema)
}

#[derive(Default)]
struct Translator {
    schema: Schema,
    keeps_first_types: bool,
    /// By the addresses of a value's definitions.
    done: HashMap<(Vec<*const Value>, bool), NodeId>,
    under_way: HashSet<*const Value>,
}

impl Translator {
    fn add(&mut self, definitions: &Definitions<'_>, name: &str, depth: usize) -> Result<NodeId, String> {
        self.schema.check_limits(depth)?;
        let first = definitions.first.address();
        let addresses = [first]
            .into_iter()
            .chain(definitions.others.iter().chain(&definitions.conditions).map(|other| other.address()))
            .collect();
        let key = (addresses, definitions.first_is_optional);
        if let Some(node) = self.done.get(&key) {
            return Ok(*node);
        }
        if !self.under_way.insert(first) {
            // The type contains itself.
            return Ok(self.schema.add_nullable(Kind::Json));
        }
        let node = self.add_new(definitions, name, depth + 1)?;
        self.under_way.remove(&first);
        self.done.insert(key, node);
        Ok(node)
    }

    fn add_new(&mut self, definitions: &Definitions<'_>, name: &str, depth: usize) -> Result<NodeId, String> {
        let first = definitions.first;
        let has_properties = first.definition.get("properties").is_some();
        let parts = first.parts()?;
        let has_choices = first.choices().next().is_some();
        let mut type_names = first.type_names();
        let mut branches = Vec::new();
        if let ([only], false) = (&parts[..], has_properties) {
            let adds = ["items", "additionalProperties", "unevaluatedProperties", "patternProperties"];
            let says_more = has_choices
                || first.conditional().next().is_some()
                || adds.iter().any(|word| first.get(word).is_some());
            let node = self.add(&definitions.led_by(*only, says_more.then_some(first)), name, depth)?;
            return Ok(if first.is_nullable() || type_names.contains(&"null") {
                self.schema.nullable(node)
            } else {
                node
            });
        } else if has_choices
            && !has_properties
            && first.definition["type"].as_str().is_none_or(|name| name == "object")
        {
            for choice in first.choices() {
                branches.push(self.add(
                    &definitions.led_by(choice, parts.iter().copied()).with_conditions(first),
                    name,
                    depth,
                )?);
            }
        } else {
            if !parts.is_empty() && first.definition.get("type").is_none() {
                type_names = vec!["object"];
            }
            for type_name in type_names {
                branches.push(self.add_typed(definitions, type_name, name, depth)?);
            }
        }
        if first.is_nullable() && !branches.is_empty() {
            branches.push(self.schema.add(Kind::Null));
        }
        Ok(self.add_union(&branches))
    }

    fn add_typed(
        &mut self,
        definitions: &Definitions<'_>,
        type_name: &str,
        name: &str,
        depth: usize,
    ) -> Result<NodeId, String> {
        let first = definitions.first;
        let items = first.get("items").filter(|_| first.definition.get("prefixItems").is_none());
        let (plain, logical) = match (type_name, items) {
            ("object", _) => return self.add_object(definitions, name, depth),
            ("array", Some(items)) => (Kind::Array(self.add(&definitions.inside(items, "items")?, name, depth)?), None),
            _ => scalar(first.definition, type_name)?,
        };
        Ok(self.schema.add_logical(plain, logical))
    }

    fn add_object(&mut self, definitions: &Definitions<'_>, name: &str, depth: usize) -> Result<NodeId, String> {
        let object = Object::of(definitions, self.keeps_first_types)?;
        if !object.is_record() {
            let kind = match definitions.first.get("additionalProperties") {
                Some(values) if self.keeps_first_types || object.unnamed_schema().is_some() => {
                    Kind::Map(self.add(&Definitions::one(values), name, depth)?)
                }
                Some(_) => Kind::Map(self.schema.add_nullable(Kind::Json)),
                None => Kind::Json,
            };
            return Ok(self.schema.add(kind));
        }
        let mut fields = Vec::new();
        for property in &object.properties {
            let node = match &property.definitions {
                Some(definitions) => self.add(definitions, property.name, depth)?,
                None => self.schema.add_nullable(Kind::Json),
            };
            fields
                .push(Field::new(property.name, if property.is_required { node } else { self.schema.nullable(node) }));
        }
        if !object.unnamed.is_empty() {
            let values = match object.unnamed_schema() {
                Some(values) => self.add(&Definitions::one(values), UNNAMED_MEMBERS, depth)?,
                None => self.schema.add_nullable(Kind::Json),
            };
            let name = unique(UNNAMED_MEMBERS.into(), &mut fields.iter().map(|field| field.name.clone()).collect());
            fields
                .push(Field { takes_unnamed: true, ..Field::new(&name, self.schema.add_nullable(Kind::Map(values))) });
        }
        let node = self.schema.add_record(name, fields)?;
        let title = definitions.first.definition["title"].as_str().unwrap_or_default();
        connect::mark_variable_decimal(&mut self.schema, node, title);
        Ok(node)
    }

    fn add_union(&mut self, branches: &[NodeId]) -> NodeId {
        let schema = &mut self.schema;
        let inner =
            |&branch: &NodeId| if let Kind::Union(inner) = &schema[branch] { inner.clone() } else { vec![branch] };
        let mut all: Vec<NodeId> = branches.iter().flat_map(inner).collect();
        let has_null = all.extract_if(.., |branch| schema[*branch] == Kind::Null).count() > 0;
        let meaning = |schema: &Schema, node| schema.logical(node).map(|logical| logical.meaning.clone());
        let mut flat: Vec<NodeId> = Vec::new();
        for &branch in &all {
            // Among other types, a value does not show whether it is one of Debezium's.
            let is_unclear =
                all.len() > 1 && schema.logical(branch).is_some_and(|logical| logical.first_kind.is_none());
            let branch = if is_unclear { schema.add(schema[branch].clone()) } else { branch };
            if !flat
                .iter()
                .any(|&known| schema[known] == schema[branch] && meaning(schema, known) == meaning(schema, branch))
            {
                flat.push(branch);
            }
        }
        // A whole number is tried as an integer first, so that it keeps every digit.
        flat.sort_by_key(|&branch| schema[branch] == Kind::Double);
        let is_plain = |&branch: &NodeId| {
            schema.logical(branch).is_none()
                && matches!(schema[branch], Kind::Boolean | Kind::Integer { bits: 64 } | Kind::Double | Kind::String)
        };
        let node = match flat[..] {
            [] if has_null => schema.add(Kind::Null),
            [only] => only,
            [_, _, ..] if flat.iter().all(is_plain) => schema.add(Kind::Union(flat)),
            _ => return schema.add_nullable(Kind::Json),
        };
        if has_null { schema.nullable(node) } else { node }
    }
}

/// Connect's converter writes the name of a logical type as the `title`.
fn scalar(definition: &Value, type_name: &str) -> Result<(Kind, Option<Logical>), String> {
    let title = definition["title"].as_str().unwrap_or_default();
    let connect_type = definition["connect.type"].as_str().and_then(connect::primitive);
    let plain = match (type_name, connect_type) {
        ("null", _) => Kind::Null,
        ("boolean", _) => Kind::Boolean,
        ("number", plain) if title == connect::DECIMAL => {
            let decimal = connect::decimal(&definition["connect.parameters"])?;
            // The converter's own schema says "bytes" too, and its strings are always base64.
            return Ok((Kind::Bytes, Some(Logical { is_json_number: plain != Some(Kind::Bytes), ..decimal })));
        }
        ("string", Some(Kind::Bytes)) if title == connect::DECIMAL => {
            let decimal = connect::decimal(&definition["connect.parameters"]).ok();
            return Ok((Kind::Bytes, decimal.map(|decimal| Logical::new(decimal.meaning))));
        }
        ("number", Some(kind @ Kind::Float))
        | ("integer", Some(kind @ Kind::Integer { .. }))
        | ("string", Some(kind @ Kind::Bytes)) => kind,
        ("number", _) => Kind::Double,
        ("integer", _) => Kind::Integer { bits: 64 },
        ("string", _) => Kind::String,
        _ => Kind::Json,
    };
    let by_format = match definition["format"].as_str().filter(|_| plain == Kind::String) {
        Some("date-time") => {
            let meaning = Meaning::Timestamp { unit: Unit::Nanos, utc: true };
            Some(Logical::known(meaning, Kind::Timestamp { unit: Unit::Micros, utc: true }))
        }
        Some("date") => Some(Logical::date()),
        Some("uuid") => Some(Logical::known(Meaning::Uuid, Kind::Uuid { fixed: false })),
        _ => None,
    };
    let by_title = connect::logical(title, &plain).map(|logical| {
        // The first release gave these their types in Connect's dialect too.
        Logical { is_plain_to_connect: logical.is_plain_to_connect && logical.first_kind.is_none(), ..logical }
    });
    Ok((plain, by_format.or(by_title)))
}
