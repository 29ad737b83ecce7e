//! As much of `descriptor.proto` as reading a message needs. A schema's text is parsed into the same types.

use std::collections::BTreeMap;

pub const REPEATED: i32 = 3;
/// Of `features.field_presence`.
pub const EXPLICIT: i32 = 1;
pub const IMPLICIT: i32 = 2;
/// The names of `Field::r#type`, from 1. Those with none have a `type_name`.
pub const TYPES: [&str; 18] = [
    "double", "float", "int64", "uint64", "int32", "fixed64", "fixed32", "bool", "string", "", "", "bytes", "uint32",
    "", "sfixed32", "sfixed64", "sint32", "sint64",
];

#[derive(prost::Message)]
pub struct File {
    #[prost(string, tag = "2")]
    pub package: String,
    #[prost(string, repeated, tag = "3")]
    pub imports: Vec<String>,
    #[prost(message, repeated, tag = "4")]
    pub messages: Vec<Message>,
    #[prost(message, repeated, tag = "5")]
    pub enums: Vec<Enum>,
    #[prost(message, optional, tag = "8")]
    pub options: Option<FileOptions>,
    /// Positions in `imports`.
    #[prost(int32, repeated, tag = "10")]
    pub public_imports: Vec<i32>,
    /// `proto3`, `editions`, or else it is proto2.
    #[prost(string, tag = "12")]
    pub syntax: String,
}

#[derive(prost::Message)]
pub struct FileOptions {
    #[prost(message, optional, tag = "50")]
    pub features: Option<Features>,
}

#[derive(prost::Message)]
pub struct Message {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<Field>,
    #[prost(message, repeated, tag = "3")]
    pub messages: Vec<Message>,
    #[prost(message, repeated, tag = "4")]
    pub enums: Vec<Enum>,
    #[prost(message, optional, tag = "7")]
    pub options: Option<MessageOptions>,
    /// The text has it only as a `map<>` or a group. Descriptors have no such member, nor any with this tag.
    #[prost(bool, tag = "1000")]
    pub is_hidden: bool,
}

#[derive(prost::Message)]
pub struct MessageOptions {
    #[prost(bool, tag = "7")]
    pub map_entry: bool,
}

#[derive(prost::Message)]
pub struct Field {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, tag = "3")]
    pub number: i32,
    #[prost(int32, tag = "4")]
    pub label: i32,
    #[prost(int32, tag = "5")]
    pub r#type: i32,
    #[prost(string, tag = "6")]
    pub type_name: String,
    #[prost(message, optional, tag = "8")]
    pub options: Option<FieldOptions>,
    #[prost(int32, optional, tag = "9")]
    pub oneof: Option<i32>,
    #[prost(bool, tag = "17")]
    pub proto3_optional: bool,
}

#[derive(prost::Message)]
pub struct FieldOptions {
    #[prost(message, optional, tag = "21")]
    pub features: Option<Features>,
    /// `confluent.field_meta`.
    #[prost(message, optional, tag = "1088")]
    pub meta: Option<Meta>,
}

#[derive(prost::Message)]
pub struct Features {
    #[prost(int32, optional, tag = "1")]
    pub field_presence: Option<i32>,
}

#[derive(prost::Message)]
pub struct Meta {
    #[prost(btree_map = "string, string", tag = "2")]
    pub params: BTreeMap<String, String>,
}

#[derive(prost::Message)]
pub struct Enum {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<EnumValue>,
}

#[derive(prost::Message)]
pub struct EnumValue {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, tag = "2")]
    pub number: i32,
}

impl Message {
    pub fn is_map_entry(&self) -> bool {
        self.options.as_ref().is_some_and(|options| options.map_entry)
    }
}

impl Field {
    /// What Connect's converter says of the field's type.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        Some(self.options.as_ref()?.meta.as_ref()?.params.get(name)?)
    }

    /// Whether a scalar that is absent differs from one that is zero.
    pub fn has_presence(&self, file: &File) -> bool {
        let own = self.options.as_ref().and_then(|options| options.features.as_ref()?.field_presence);
        let inherited = file.options.as_ref().and_then(|options| options.features.as_ref()?.field_presence);
        self.oneof.is_some()
            || match file.syntax.as_str() {
                "proto3" => self.proto3_optional,
                "editions" => own.or(inherited) != Some(IMPLICIT),
                _ => true,
            }
    }
}
