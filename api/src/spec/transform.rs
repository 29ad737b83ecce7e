//! `spec.transforms`: the steps that each record's value goes through.

use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::output::COLUMN_TYPE_START;
use super::{AddedField, FieldSource, SecretRef, TimeUnit};

/// One step. Set exactly one of its fields, and perhaps `when`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(deny_unknown_fields)]
#[x_kube(validation = Rule::new("[has(self.debezium), has(self.filter), has(self.drop), has(self.keep), has(self.rename), has(self.mask), has(self.hash), has(self.cast), has(self.flatten), has(self.add), has(self.extract), has(self.hoist)].exists_one(present, present)")
    .message("set exactly one of debezium, filter, drop, keep, rename, mask, hash, cast, flatten, add, extract and hoist; each further step is a list item of its own"))]
pub struct Transform {
    /// Replaces a Debezium change event with its row, and drops tombstones. Write it as debezium: {} for the defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub debezium: Option<Debezium>,
    /// Leaves out whole records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
    /// Fields to leave out: paths such as user.email, `items[].sku` or the JSON Pointer /user/email.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 256)))]
    pub drop: Option<Vec<String>>,
    /// The only fields to keep, as paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 256)))]
    pub keep: Option<Vec<String>>,
    /// Gives a field another name, or moves it up or down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rename: Option<Move>,
    /// Replaces a field's value with null or a fixed one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask: Option<Mask>,
    /// Replaces a field's value with the hash of its text, in hexadecimal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<Hash>,
    /// Converts a field to another type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cast: Option<Cast>,
    /// Moves the fields of all nested objects to the top level. Write it as flatten: {} for the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flatten: Option<Flatten>,
    /// Adds a top-level field for later steps to work on. It replaces any field of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub add: Option<AddedField>,
    /// Replaces the value with one of its fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extract: Option<Extract>,
    /// Replaces the value with an object that has it as its only field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hoist: Option<Hoist>,
    /// The step is only for records that meet this. It is a condition as in filter.keep, on the topic, a header or the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "nested_condition")]
    pub when: Option<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Debezium {
    /// With Flag, the default, a delete is its old row, and every row has the boolean __deleted. With Drop, a delete is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletes: Option<Deletes>,
    /// Fields of the event to add to the row: op becomes __op, and source.lsn becomes __source_lsn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 256)))]
    pub add: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Deletes {
    #[default]
    Flag,
    Drop,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.keep) != has(self.drop)").message("set exactly one of keep and drop"))]
pub struct Filter {
    /// Only the records that meet this are stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<Condition>,
    /// The records that meet this are left out. It is a condition as in keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "nested_condition")]
    pub drop: Option<Condition>,
}

/// One test of one subject, or else one of all, any and not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// The field to test. Where the path leads to several, it is enough that one passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub path: Option<String>,
    /// Whether the path is in the record's Value, the default, or its Key. With no path, the whole of that is tested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<FieldSource>,
    /// The name of a header to test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub header: Option<String>,
    /// Set it to {} to test the topic's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<TopicSubject>,
    /// A text, a number or a boolean that the subject must equal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "scalar")]
    pub equals: Option<Value>,
    /// Values of which the subject must equal one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "scalars")]
    pub r#in: Option<Vec<Value>>,
    /// A regular expression that must match all of the subject's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub matches: Option<String>,
    /// Whether the subject is there. A field that is null is not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exists: Option<bool>,
    /// Conditions that must all be met.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "nested_conditions")]
    pub all: Option<Vec<Condition>>,
    /// Conditions of which one must be met.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "nested_conditions")]
    pub any: Option<Vec<Condition>>,
    /// A condition that must not be met.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "nested_condition")]
    pub not: Option<Box<Condition>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TopicSubject {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    /// The field's path.
    #[schemars(length(min = 1, max = 256))]
    pub from: String,
    /// Its whole new path. Objects on the way are made. A record that has a field there already is a bad record.
    #[schemars(length(min = 1, max = 256))]
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mask {
    /// The field's path.
    #[schemars(length(min = 1, max = 256))]
    pub path: String,
    /// What replaces any value but null. A number or a boolean stays one if this reads as one. Without it, the field is null.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "scalar")]
    pub with: Option<Value>,
    /// In place of with, the empty value of the field's own type, such as 0, false or an empty text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hash {
    /// The field's path.
    #[schemars(length(min = 1, max = 256))]
    pub path: String,
    /// The key for HMAC-SHA-256. Without one it is plain SHA-256, which anybody can compute for a value that they guess.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<SecretRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cast {
    /// The field's path.
    #[schemars(length(min = 1, max = 256))]
    pub path: String,
    /// A type as in output.columns. A value that cannot be converted makes a bad record.
    #[schemars(length(min = 1, max = 65536), regex(pattern = COLUMN_TYPE_START))]
    pub r#type: String,
    /// What a number counts since 1970, when a time is made of one or into one. The default is Milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    /// The pattern of a time that is made of text or into text, such as MM/dd/yyyy HH:mm:ss. The default is ISO 8601.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flatten {
    /// What joins the names on a field's path. The default is an underscore.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub delimiter: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Extract {
    /// The field's path. If it is null or missing, the record counts as a tombstone.
    #[schemars(length(min = 1, max = 256))]
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hoist {
    /// The name of the new object's field.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
}

/// A CRD's schema cannot refer to itself. So the API server keeps these as they are, and the operator checks them.
fn nested_condition(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn nested_conditions(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": nested_condition(generator)})
}

fn scalar(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

fn scalars(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": scalar(generator)})
}

impl Transform {
    pub const MAX_COUNT: usize = 256;

    /// Whether its purpose may be to keep personal data out of the bucket.
    pub fn hides(&self) -> bool {
        self.drop.is_some() || self.keep.is_some() || self.mask.is_some() || self.hash.is_some()
    }
}
