//! A registry's Protobuf schema together with the files that it imports, and their types by name.

use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message as _;

use super::descriptor::{Enum, File, Message};
use super::{built_in, parser};
use crate::registry::Document;

/// For the full names of all types together, which repeat their packages.
const MAX_NAMES_BYTES: usize = 4 << 20;

pub struct Files {
    /// By the name that imports them. The registered schema is the first.
    files: Vec<(String, File)>,
    /// Why each of the other imports cannot be had. That matters only if one of its types is used.
    missing: Vec<String>,
    /// For each file, whether it sees the types of each file.
    visibility: Vec<Vec<bool>>,
}

#[derive(Clone, Copy)]
pub enum Type<'a> {
    /// With the position of its file.
    Message(&'a Message, usize),
    Enum(&'a Enum),
}

pub struct Types<'a> {
    /// With the position of its file.
    by_name: HashMap<String, (Type<'a>, usize)>,
    names_bytes: usize,
    source: &'a Files,
}

impl Files {
    pub fn parse(document: &Document) -> Result<Self, String> {
        let files = vec![(String::new(), parse(&document.text)?)];
        let mut this = Self { files, missing: Vec::new(), visibility: Vec::new() };
        let mut seen = HashSet::new();
        // Two subjects may be imported by one name.
        for reference in document.references.iter().rev().filter(|reference| seen.insert(reference.name.clone())) {
            match parse(&reference.text) {
                Ok(file) => this.files.push((reference.name.clone(), file)),
                Err(problem) => this.missing.push(format!("in {:?}, {problem}", reference.name)),
            }
        }
        for next in 0.. {
            let Some((_, file)) = this.files.get(next) else { break };
            for name in file.imports.clone().into_iter().filter(|name| seen.insert(name.clone())) {
                match built_in::file(&name) {
                    Some(file) => this.files.push((name, file)),
                    None if name == "confluent/meta.proto" => {}
                    None => this.missing.push(format!("{name:?} is imported, but is not among its references")),
                }
            }
        }
        this.visibility = visibility(&this.files);
        // This bounds the size of the full names, of which there may be many.
        this.types()?;
        Ok(this)
    }

    /// The file that a record's message is in. A schema that has only an `import public` stands for that import.
    pub(super) fn main(&self) -> &File {
        let imported = |file: &&File| {
            let ([position], []) = (&file.public_imports[..], &file.messages[..]) else { return None };
            let name = file.imports.get(*position as usize)?;
            self.files.iter().find(|(other, _)| other == name).map(|(_, file)| file)
        };
        let registered = &self.files[0].1;
        std::iter::successors(Some(registered), imported).take(self.files.len()).last().unwrap_or(registered)
    }

    pub(super) fn types(&self) -> Result<Types<'_>, String> {
        let mut types = Types { by_name: HashMap::new(), names_bytes: 0, source: self };
        for (position, (_, file)) in self.files.iter().enumerate() {
            types.add(&file.package, &file.messages, &file.enums, position)?;
        }
        Ok(types)
    }
}

/// A file sees itself, its imports, and what those import publicly.
fn visibility(files: &[(String, File)]) -> Vec<Vec<bool>> {
    let positions: HashMap<_, _> = files.iter().map(|(name, _)| name).zip(0_usize..).collect();
    let position = |name| positions.get(name).copied();
    let public: Vec<Vec<_>> = files
        .iter()
        .map(|(_, file)| {
            file.public_imports.iter().filter_map(|&index| position(file.imports.get(index as usize)?)).collect()
        })
        .collect();
    let mut rows = vec![vec![false; files.len()]; files.len()];
    for (own, seen) in rows.iter_mut().enumerate() {
        seen[own] = true;
        let mut waiting: Vec<_> = files[own].1.imports.iter().filter_map(position).collect();
        while let Some(next) = waiting.pop() {
            if !std::mem::replace(&mut seen[next], true) {
                waiting.extend(&public[next]);
            }
        }
    }
    rows
}

/// Some clients register the compiled descriptor in base64, and some registries give it back that way.
fn parse(text: &str) -> Result<File, String> {
    let descriptor = STANDARD.decode(text).ok().and_then(|bytes| File::decode(&bytes[..]).ok());
    let Some(mut file) = descriptor else { return parser::parse(text) };
    hide_map_entries(&mut file.messages);
    Ok(file)
}

/// As they would be in the schema's text.
fn hide_map_entries(messages: &mut [Message]) {
    for message in messages {
        message.is_hidden = message.is_map_entry();
        hide_map_entries(&mut message.messages);
    }
}

pub fn full_name(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.into() } else { format!("{scope}.{name}") }
}

impl<'a> Types<'a> {
    pub fn file(&self, position: usize) -> &'a File {
        &self.source.files[position].1
    }

    /// The full name and the type that a name means inside the message `scope` of the file `from`. Failing the files
    /// that it sees, any file will do, since registries are lenient about imports.
    pub fn find(&self, name: &str, scope: &str, from: usize) -> Result<(String, Type<'a>), String> {
        let seen = &self.source.visibility[from];
        let (relative, scope) = name.strip_prefix('.').map_or((name, scope), |name| (name, ""));
        let outer = |scope: &&'_ str| (!scope.is_empty()).then(|| scope.rfind('.').unwrap_or(0));
        let names = std::iter::successors(Some(scope), |scope| Some(&scope[..outer(scope)?]))
            .map(|scope| full_name(scope, relative));
        let candidates = names.filter_map(|name| self.by_name.get(&name).map(|&(found, file)| (name, found, file)));
        let (name, found, _) = candidates.min_by_key(|&(.., file)| !seen[file]).ok_or_else(|| {
            let cause = self.source.missing.first().map(|cause| format!("; {cause}")).unwrap_or_default();
            format!("the type {name:?} is not defined{cause}")
        })?;
        Ok((name, found))
    }

    fn add(&mut self, scope: &str, messages: &'a [Message], enums: &'a [Enum], file: usize) -> Result<(), String> {
        // Each name also has an entry's own size.
        self.names_bytes += (scope.len() + 64) * (messages.len() + enums.len());
        if scope.len() > 1024 || self.names_bytes > MAX_NAMES_BYTES {
            return Err(format!(
                "a name has more than 1024 bytes, or all have more than {} MiB",
                MAX_NAMES_BYTES >> 20
            ));
        }
        for definition in enums {
            self.by_name.entry(full_name(scope, &definition.name)).or_insert((Type::Enum(definition), file));
        }
        for message in messages {
            let name = full_name(scope, &message.name);
            self.add(&name, &message.messages, &message.enums, file)?;
            self.by_name.entry(name).or_insert((Type::Message(message, file), file));
        }
        Ok(())
    }
}
