//! A definition inside a JSON Schema, and the way from it to those that it includes.

use serde_json::Value;

use crate::registry::Document;

/// The registered schema, and then each that it refers to, by name.
pub struct Files<'a>(Vec<(&'a str, Value)>);

#[derive(Clone, Copy)]
pub struct Subschema<'a> {
    files: &'a Files<'a>,
    file: usize,
    pub definition: &'a Value,
}

impl<'a> Files<'a> {
    pub fn parse(document: &'a Document) -> Result<Self, String> {
        let references = document.references.iter().map(|reference| (reference.name.as_str(), &reference.text));
        let parse = |(name, text): (&'a str, &String)| {
            Ok((name, serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?))
        };
        [("", &document.text)].into_iter().chain(references).map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub fn root(&'a self) -> Subschema<'a> {
        Subschema { files: self, file: 0, definition: &self.0[0].1 }
    }
}

impl<'a> Subschema<'a> {
    /// What tells one definition from another.
    pub fn address(self) -> *const Value {
        self.definition
    }

    /// The schema under a keyword, unless it is only `true` or `false`.
    pub fn get(self, keyword: &str) -> Option<Self> {
        self.definition.get(keyword).filter(|inner| inner.is_object()).map(|definition| Self { definition, ..self })
    }

    pub fn list(self, keyword: &str) -> impl Iterator<Item = Subschema<'a>> + use<'a> {
        self.definition[keyword].as_array().into_iter().flatten().map(move |definition| Self { definition, ..self })
    }

    pub fn members(self, keyword: &str) -> impl Iterator<Item = (&'a str, Subschema<'a>)> + use<'a> {
        let members = self.definition[keyword].as_object().into_iter().flatten();
        members.map(move |(name, definition)| (name.as_str(), Self { definition, ..self }))
    }

    /// The definitions that always apply along with this one.
    pub fn parts(self) -> Result<Vec<Self>, String> {
        let target = self.definition["$ref"].as_str().map(|reference| {
            self.resolve(reference).ok_or_else(|| format!("the reference {reference:?} leads nowhere"))
        });
        Ok(target.transpose()?.into_iter().chain(self.list("allOf")).collect())
    }

    pub fn choices(self) -> impl Iterator<Item = Subschema<'a>> + use<'a> {
        self.list("oneOf").chain(self.list("anyOf"))
    }

    /// The definitions that apply only to some values.
    pub fn conditional(self) -> impl Iterator<Item = Subschema<'a>> + use<'a> {
        let dependent = self.members("dependentSchemas").chain(self.members("dependencies")).map(|(_, inner)| inner);
        ["then", "else"].into_iter().filter_map(move |keyword| self.get(keyword)).chain(dependent)
    }

    /// The types that the definition itself names or implies; none if it says nothing of them.
    pub fn type_names(self) -> Vec<&'a str> {
        let definition = self.definition;
        match &definition["type"] {
            Value::String(name) => vec![name.as_str()],
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
            _ if definition.get("properties").is_some() => vec!["object"],
            _ => self.list("enum").map(|item| item.definition).chain(definition.get("const")).map(type_of).collect(),
        }
    }

    /// The same, or else those of what it refers to or chooses among.
    pub fn allowed_types(self) -> Vec<&'a str> {
        const MOST_DEFINITIONS: usize = 64;
        let (mut names, mut waiting) = (Vec::new(), vec![self]);
        for _ in 0..MOST_DEFINITIONS {
            let Some(next) = waiting.pop() else { break };
            match next.type_names() {
                own if own.is_empty() => waiting.extend(next.parts().into_iter().flatten().chain(next.choices())),
                own => names.extend(own),
            }
        }
        names
    }

    /// OpenAPI's way to allow null.
    pub fn is_nullable(self) -> bool {
        self.definition["nullable"] == true
    }

    fn resolve(self, reference: &str) -> Option<Self> {
        let files = &self.files.0;
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let last_step = |address: &str| address.rsplit('/').next().map(String::from);
        let position = |is_it: &dyn Fn(&str) -> bool| {
            files.iter().position(|(name, root)| is_it(name) || root["$id"].as_str().is_some_and(is_it))
        };
        let file = match address {
            "" => self.file,
            _ => {
                position(&|name| name == address).or_else(|| position(&|name| last_step(name) == last_step(address)))?
            }
        };
        let root = &files[file].1;
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let definition = root.pointer(&fragment).or_else(|| anchored(root, &fragment))?;
        Some(Self { file, definition, ..self })
    }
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

/// Connect's converter puts an `$id` inside the `oneOf` of an optional type, so arrays are searched too.
fn anchored<'a>(definition: &'a Value, anchor: &str) -> Option<&'a Value> {
    let id = definition["$id"].as_str().and_then(|id| id.strip_prefix('#'));
    if definition["$anchor"] == anchor || id == Some(anchor) {
        return Some(definition);
    }
    let members = definition.as_object().into_iter().flat_map(|members| members.values());
    members.chain(definition.as_array().into_iter().flatten()).find_map(|inner| anchored(inner, anchor))
}
