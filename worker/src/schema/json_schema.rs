//! Derives column types from a JSON Schema. Whatever has no one type is kept as JSON text.

use std::collections::HashMap;

use serde_json::Value;

use super::{Field, Kind, NodeId, Schema, Unit, connect};
use crate::registry::Document;

pub fn translate(document: &Document) -> Result<Schema, String> {
    let references = document.references.iter().map(|reference| (reference.name.as_str(), &reference.text));
    let mut files = Vec::new();
    for (name, text) in [("", &document.text)].into_iter().chain(references) {
        files.push((name, serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?));
    }
    let mut translator = Translator { files: &files, schema: Schema::default(), seen: HashMap::new() };
    let root = translator.add(Place { file: 0, definition: &files[0].1 }, "Row", 0)?;
    let mut schema = translator.schema;
    schema.root = match &schema[root] {
        Kind::Union(branches) if branches.len() == 2 && schema[branches[0]] == Kind::Null => branches[1],
        Kind::Union(_) => schema.add(Kind::Json),
        _ => root,
    };
    Ok(schema)
}

#[derive(Clone, Copy)]
struct Place<'a> {
    file: usize,
    definition: &'a Value,
}

impl<'a> Place<'a> {
    fn at(self, definition: &'a Value) -> Self {
        Self { definition, ..self }
    }

    fn list(self, keyword: &str) -> impl Iterator<Item = Place<'a>> + use<'a> {
        self.definition[keyword].as_array().into_iter().flatten().map(move |item| self.at(item))
    }
}

struct Translator<'a> {
    files: &'a [(&'a str, Value)],
    schema: Schema,
    /// By the definition's address; `None` while it is being translated.
    seen: HashMap<*const Value, Option<NodeId>>,
}

impl<'a> Translator<'a> {
    fn add(&mut self, place: Place<'a>, name: &str, depth: usize) -> Result<NodeId, String> {
        self.schema.check_limits(depth)?;
        let address = std::ptr::from_ref(place.definition);
        match self.seen.get(&address) {
            Some(Some(node)) => return Ok(*node),
            // The type contains itself.
            Some(None) => return Ok(self.schema.add_nullable(Kind::Json)),
            None => self.seen.insert(address, None),
        };
        let node = self.add_new(place, name, depth + 1)?;
        self.seen.insert(address, Some(node));
        Ok(node)
    }

    fn add_new(&mut self, place: Place<'a>, name: &str, depth: usize) -> Result<NodeId, String> {
        let definition = place.definition;
        let has_properties = definition.get("properties").is_some();
        let parts: Vec<_> = self.parts(place)?;
        if let ([only], false) = (&parts[..], has_properties) {
            return self.add(*only, name, depth);
        }
        let choices: Vec<_> = place.list("oneOf").chain(place.list("anyOf")).collect();
        let mut branches = Vec::new();
        if !choices.is_empty() && !has_properties && definition["type"].as_str().is_none_or(|name| name == "object") {
            for choice in choices {
                branches.push(self.add(choice, name, depth)?);
            }
        } else {
            for type_name in type_names(place, !parts.is_empty()) {
                branches.push(self.add_typed(place, type_name, name, depth)?);
            }
        }
        Ok(self.add_union(&branches))
    }

    /// The definitions that this one includes.
    fn parts(&self, place: Place<'a>) -> Result<Vec<Place<'a>>, String> {
        let target = place.definition["$ref"].as_str().map(|reference| {
            self.resolve(place.file, reference).ok_or_else(|| format!("the reference {reference:?} leads nowhere"))
        });
        Ok(target.transpose()?.into_iter().chain(place.list("allOf")).collect())
    }

    fn resolve(&self, from: usize, reference: &str) -> Option<Place<'a>> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let last_step = |address: &str| address.rsplit('/').next().map(String::from);
        let position = |is_it: &dyn Fn(&str) -> bool| {
            self.files.iter().position(|(name, root)| is_it(name) || root["$id"].as_str().is_some_and(is_it))
        };
        let file = match address {
            "" => from,
            _ => {
                position(&|name| name == address).or_else(|| position(&|name| last_step(name) == last_step(address)))?
            }
        };
        let root = &self.files[file].1;
        let definition = root.pointer(&percent_decoded(fragment)).or_else(|| anchored(root, fragment))?;
        Some(Place { file, definition })
    }

    fn add_typed(&mut self, place: Place<'a>, type_name: &str, name: &str, depth: usize) -> Result<NodeId, String> {
        let definition = place.definition;
        let title = definition["title"].as_str().unwrap_or_default();
        let connect_type = definition["connect.type"].as_str().and_then(connect::primitive);
        let kind = match type_name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "number" if title == connect::DECIMAL => connect::decimal(&definition["connect.parameters"])?,
            "number" => connect_type.filter(|kind| *kind == Kind::Float).unwrap_or(Kind::Double),
            "integer" => {
                let plain = connect_type.filter(|kind| matches!(kind, Kind::Integer { .. }));
                let plain = plain.unwrap_or(Kind::Integer { bits: 64 });
                connect::temporal(title, &plain).unwrap_or(plain)
            }
            "string" => match definition["format"].as_str() {
                Some("date-time") => Kind::Timestamp { unit: Unit::Micros, utc: true },
                Some("date") => Kind::Date,
                Some("uuid") => Kind::Uuid { fixed: false },
                _ => connect_type.filter(|kind| *kind == Kind::Bytes).unwrap_or(Kind::String),
            },
            "array" if definition["items"].is_object() && definition.get("prefixItems").is_none() => {
                Kind::Array(self.add(place.at(&definition["items"]), name, depth)?)
            }
            "object" => return self.add_object(place, name, depth),
            _ => Kind::Json,
        };
        Ok(self.schema.add(kind))
    }

    fn add_object(&mut self, place: Place<'a>, name: &str, depth: usize) -> Result<NodeId, String> {
        // Each definition comes with whether it always applies, or is one of several choices.
        let mut definitions = vec![(place, true)];
        let mut fields: Vec<(&str, Place<'a>, bool)> = Vec::new();
        let mut required = Vec::new();
        let mut next = 0;
        while let Some(&(part, always)) = definitions.get(next) {
            next += 1;
            let choices = part.list("oneOf").chain(part.list("anyOf")).map(|choice| (choice, false));
            for (inner, always) in self.parts(part)?.into_iter().map(|inner| (inner, always)).chain(choices) {
                if !definitions.iter().any(|(known, _)| std::ptr::eq(known.definition, inner.definition)) {
                    definitions.push((inner, always));
                }
            }
            required.extend(part.list("required").filter(|_| always).filter_map(|name| name.definition.as_str()));
            for (field_name, definition) in part.definition["properties"].as_object().into_iter().flatten() {
                match fields.iter_mut().find(|(known, ..)| known == field_name) {
                    Some((_, known, varies)) => {
                        *varies |= !always && known.definition != definition && definition.get("type").is_some()
                    }
                    None => fields.push((field_name, part.at(definition), false)),
                }
            }
        }
        if fields.is_empty() {
            let values = &place.definition["additionalProperties"];
            let kind =
                if values.is_object() { Kind::Map(self.add(place.at(values), name, depth)?) } else { Kind::Json };
            return Ok(self.schema.add(kind));
        }
        let mut translated = Vec::new();
        for (field_name, definition, varies) in fields {
            let node =
                if varies { self.schema.add_nullable(Kind::Json) } else { self.add(definition, field_name, depth)? };
            translated.push(Field::new(
                field_name,
                if required.contains(&field_name) { node } else { self.schema.nullable(node) },
            ));
        }
        self.schema.add_record(name, translated)
    }

    fn add_union(&mut self, branches: &[NodeId]) -> NodeId {
        let schema = &mut self.schema;
        let mut flat: Vec<NodeId> = Vec::new();
        for &branch in branches {
            for inner in if let Kind::Union(inner) = &schema[branch] { inner.clone() } else { vec![branch] } {
                if !flat.iter().any(|&known| schema[known] == schema[inner]) {
                    flat.push(inner);
                }
            }
        }
        let has_null = flat.extract_if(.., |branch| schema[*branch] == Kind::Null).count() > 0;
        // A whole number is tried as an integer first, so that it keeps every digit.
        flat.sort_by_key(|&branch| schema[branch] == Kind::Double);
        let is_plain = |&branch: &NodeId| {
            matches!(schema[branch], Kind::Boolean | Kind::Integer { bits: 64 } | Kind::Double | Kind::String)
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

/// The types that a definition names or implies; none if it allows anything.
fn type_names(place: Place<'_>, has_parts: bool) -> Vec<&str> {
    let definition = place.definition;
    let constants: Vec<_> = place.list("enum").map(|item| item.definition).chain(definition.get("const")).collect();
    let mut names = match &definition["type"] {
        Value::String(name) => vec![name.as_str()],
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        _ if has_parts || definition.get("properties").is_some() => vec!["object"],
        _ => constants.into_iter().map(type_of).collect(),
    };
    // OpenAPI's way to allow null.
    names.extend((definition["nullable"] == true && !names.is_empty()).then_some("null"));
    names
}

fn type_of(constant: &Value) -> &'static str {
    match constant {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        _ => "",
    }
}

fn anchored<'a>(definition: &'a Value, anchor: &str) -> Option<&'a Value> {
    let members = definition.as_object()?;
    let is_it = definition["$anchor"] == anchor
        || definition["$id"].as_str().and_then(|id| id.strip_prefix('#')) == Some(anchor);
    if is_it { Some(definition) } else { members.values().find_map(|inner| anchored(inner, anchor)) }
}

fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_at_checked(2).and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend([b'%'].into_iter().chain(piece.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}
