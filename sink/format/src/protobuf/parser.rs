//! Parses a schema's text, in proto2, proto3 or an edition. What has no bearing on the data is passed over unread.

mod tokens;

use self::tokens::Token::{End, Symbol, Text, Word};
use self::tokens::Tokens;
use super::descriptor::{
    EXPLICIT, Enum, EnumValue, Features, Field, File, IMPLICIT, Message, MessageOptions, REPEATED, TYPES,
};

/// The parser is recursive.
const MAX_NESTING: usize = 48;

pub fn parse(text: &str) -> Result<File, String> {
    let tokens = &mut Tokens::new(text);
    let mut file = File::default();
    loop {
        skip_visibility(tokens);
        match tokens.next() {
            End => return Ok(file),
            Symbol(';') => {}
            Word(keyword @ ("syntax" | "edition")) => {
                tokens.expect('=')?;
                let version = tokens.text("a version in quotes")?;
                file.syntax = if keyword == "edition" { "editions".into() } else { version };
            }
            Word("package") => file.package = tokens.full_name()?,
            Word("import") => {
                file.public_imports.extend(tokens.eat(Word("public")).then_some(file.imports.len() as i32));
                _ = tokens.eat(Word("weak")) || tokens.eat(Word("option"));
                file.imports.push(tokens.text("a file's name in quotes")?);
            }
            Word("option") => {
                if let Some(features) = features(tokens.until(&[';'])?) {
                    file.options.get_or_insert_default().features = Some(features);
                }
            }
            Word("message") => file.messages.push(message(tokens.word("a message's name")?, tokens, 0)?),
            Word("enum") => file.enums.push(enumeration(tokens)?),
            Word("service" | "extend") => skip_block(tokens)?,
            _ => return Err(tokens.expected("a definition")),
        }
    }
}

fn message(name: &str, tokens: &mut Tokens<'_>, depth: usize) -> Result<Message, String> {
    if depth >= MAX_NESTING {
        return Err(format!("its definitions are nested more than {MAX_NESTING} deep"));
    }
    let mut parsed = Message { name: name.into(), ..Message::default() };
    let (mut oneofs, mut open_oneof) = (0.., None);
    tokens.expect('{')?;
    loop {
        skip_visibility(tokens);
        let before = *tokens;
        match tokens.next() {
            Symbol('}') if open_oneof.take().is_none() => return Ok(parsed),
            Symbol(';' | '}') => {}
            Word("message") => parsed.messages.push(message(tokens.word("a message's name")?, tokens, depth + 1)?),
            Word("enum") => parsed.enums.push(enumeration(tokens)?),
            Word("oneof") => {
                tokens.word("a oneof's name")?;
                tokens.expect('{')?;
                open_oneof = oneofs.next();
            }
            Word("option") => {
                let mut option = tokens.until(&[';'])?;
                if [Word("map_entry"), Symbol('='), Word("true")].into_iter().all(|token| option.eat(token)) {
                    parsed.options = Some(MessageOptions { map_entry: true });
                }
            }
            Word("reserved" | "extensions") => drop(tokens.until(&[';'])?),
            Word("extend") => skip_block(tokens)?,
            _ => {
                *tokens = before;
                let field = field(tokens, &mut parsed.messages, depth)?;
                parsed.fields.push(Field { oneof: open_oneof, ..field });
            }
        }
    }
}

/// A map and a group each add a type to `nested`.
fn field(tokens: &mut Tokens<'_>, nested: &mut Vec<Message>, depth: usize) -> Result<Field, String> {
    let label = ["optional", "required", "repeated"].into_iter().find(|label| tokens.eat_label(label));
    let mut type_name = tokens.full_name()?;
    let mut entry = Vec::new();
    if type_name == "map" && tokens.eat(Symbol('<')) {
        for (name, number, end) in [("key", 1, ','), ("value", 2, '>')] {
            entry.push(Field { name: name.into(), number, ..of_type(tokens.full_name()?) });
            tokens.expect(end)?;
        }
    }
    let mut name = tokens.word("a field's name")?.to_owned();
    tokens.expect('=')?;
    let number = tokens.number()?;
    let options = options(tokens)?;

    let is_map = !entry.is_empty();
    if is_map {
        let capitalised =
            |part: &str| part.get(..1).unwrap_or_default().to_uppercase() + part.get(1..).unwrap_or_default();
        type_name = name.split('_').map(capitalised).chain(["Entry".into()]).collect();
        let options = Some(MessageOptions { map_entry: true });
        nested.push(Message { name: type_name.clone(), fields: entry, options, is_hidden: true, ..Message::default() });
    }
    if type_name == "group" && tokens.peek() == Symbol('{') {
        nested.push(Message { is_hidden: true, ..message(&name, tokens, depth + 1)? });
        (name, type_name) = (name.to_lowercase(), name);
    } else {
        tokens.expect(';')?;
    }
    let mut field = Field { name, number, proto3_optional: label == Some("optional"), ..of_type(type_name) };
    field.label = if is_map || label == Some("repeated") { REPEATED } else { 0 };
    for option in options {
        let known = field.options.get_or_insert_default();
        known.features = features(option).or(known.features.take());
        known.meta.get_or_insert_default().params.extend(connect_parameters(option));
    }
    Ok(field)
}

fn of_type(type_name: String) -> Field {
    match TYPES.iter().position(|scalar| *scalar == type_name) {
        Some(position) => Field { r#type: position as i32 + 1, ..Field::default() },
        None => Field { type_name, ..Field::default() },
    }
}

fn enumeration(tokens: &mut Tokens<'_>) -> Result<Enum, String> {
    let mut parsed = Enum { name: tokens.word("an enum's name")?.into(), values: Vec::new() };
    tokens.expect('{')?;
    loop {
        match tokens.next() {
            Symbol('}') => return Ok(parsed),
            Symbol(';') => {}
            Word(name) if tokens.eat(Symbol('=')) => {
                parsed.values.push(EnumValue { name: name.into(), number: tokens.number()? });
                options(tokens)?;
            }
            Word("option" | "reserved") => drop(tokens.until(&[';'])?),
            _ => return Err(tokens.expected("an enum's value")),
        }
    }
}

/// Each option in the square brackets that may come next.
fn options<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Tokens<'a>>, String> {
    let mut options = Vec::new();
    let mut more = tokens.eat(Symbol('['));
    while more {
        options.push(tokens.until(&[']', ','])?);
        more = tokens.next() == Symbol(',');
    }
    Ok(options)
}

/// Of `features.field_presence = IMPLICIT`, or `features = { field_presence: IMPLICIT }`.
fn features(mut option: Tokens<'_>) -> Option<Features> {
    if !matches!(option.next(), Word("features" | "features.field_presence")) {
        return None;
    }
    loop {
        match option.next() {
            Word("IMPLICIT") => return Some(Features { field_presence: Some(IMPLICIT) }),
            Word("EXPLICIT" | "LEGACY_REQUIRED") => return Some(Features { field_presence: Some(EXPLICIT) }),
            End => return None,
            _ => {}
        }
    }
}

/// Of `(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }`, whose key and value come in either order.
fn connect_parameters(mut option: Tokens<'_>) -> Vec<(String, String)> {
    let mut parameters = Vec::new();
    if !(option.eat(Symbol('(')) && matches!(option.next(), Word("confluent.field_meta" | ".confluent.field_meta"))) {
        return parameters;
    }
    let (mut member, mut key, mut value) = ("", None, None);
    loop {
        match option.next() {
            Word(word) => member = word,
            Text(text) if member == "key" => key = Some(text.to_owned()),
            Text(text) if member == "value" => value = Some(text.to_owned()),
            Symbol('}' | '>') => parameters.extend(key.take().zip(value.take())),
            End => return parameters,
            _ => {}
        }
    }
}

/// Edition 2024 puts `export` or `local` before a type.
fn skip_visibility(tokens: &mut Tokens<'_>) {
    let mut ahead = *tokens;
    if matches!([(); 4].map(|()| ahead.next()), [Word("export" | "local"), Word("message" | "enum"), _, Symbol('{')]) {
        tokens.next();
    }
}

fn skip_block(tokens: &mut Tokens<'_>) -> Result<(), String> {
    tokens.until(&['{'])?;
    tokens.next();
    tokens.until(&['}'])?;
    tokens.expect('}')
}
