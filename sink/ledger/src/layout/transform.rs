//! The transforms as an entry stores them. A hash has the name of its key, and never the key.

use serde_json::Value;

use super::{AddedField, FieldSource, TimeUnit, api};
use crate::mirror::{Mirror, mirror};

mirror! {
    #[serde(deny_unknown_fields)]
    struct Transform {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        debezium: Option<Debezium>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        filter: Option<Filter>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        drop: Option<Vec<String>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        keep: Option<Vec<String>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rename: Option<Move>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mask: Option<Mask>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hash: Option<Hash>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cast: Option<Cast>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        flatten: Option<Flatten>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        add: Option<AddedField>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        extract: Option<Extract>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hoist: Option<Hoist>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        when: Option<Condition>,
    }

    #[serde(deny_unknown_fields)]
    struct Debezium {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deletes: Option<Deletes>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        add: Vec<String>,
    }

    #[serde(deny_unknown_fields)]
    struct Filter {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        keep: Option<Condition>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        drop: Option<Condition>,
    }

    #[serde(deny_unknown_fields)]
    struct Condition {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<FieldSource>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        header: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        topic: Option<TopicSubject>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        equals: Option<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        r#in: Option<Vec<Value>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        matches: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exists: Option<bool>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        all: Option<Vec<Condition>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        any: Option<Vec<Condition>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        not: Option<Box<Condition>>,
    }

    #[serde(deny_unknown_fields)]
    struct TopicSubject {}

    #[serde(deny_unknown_fields)]
    struct Move {
        from: String,
        to: String,
    }

    #[serde(deny_unknown_fields)]
    struct Mask {
        path: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        with: Option<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        empty: Option<bool>,
    }

    #[serde(deny_unknown_fields)]
    struct Hash {
        path: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<SecretRef>,
    }

    #[serde(deny_unknown_fields)]
    struct SecretRef {
        name: String,
        key: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kind: Option<SourceKind>,
    }

    #[serde(deny_unknown_fields)]
    struct Cast {
        path: String,
        r#type: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unit: Option<TimeUnit>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pattern: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    struct Flatten {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        delimiter: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    struct Extract {
        path: String,
    }

    #[serde(deny_unknown_fields)]
    struct Hoist {
        name: String,
    }

    enum Deletes { Flag, Drop }
    enum SourceKind { Secret, ConfigMap }
}
