//! A YAML or JSON document that knows where each of its fields is.

use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

pub enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Node)>),
}

impl Node {
    pub fn to_value(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(items) => items.iter().map(|item| item.value.to_value()).collect(),
            Self::Map(fields) => fields.iter().map(|(name, node)| (name.value.clone(), node.to_value())).collect(),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        let Self::Scalar(value) = self else { return None };
        value.as_str()
    }

    pub fn field(&self, wanted: &str) -> Option<&Self> {
        let Self::Map(fields) = self else { return None };
        fields.iter().find(|(name, _)| name.value == wanted).map(|(_, node)| node)
    }

    /// Follows the path that a finding begins with, such as `spec.partitionBy[0].time`, as far as the document has it.
    pub fn locate(&self, finding: &str) -> Option<Location> {
        let path = finding.trim_start_matches(['.', '[', ']']);
        let after = |step: &str| path.strip_prefix(step).filter(|rest| rest.starts_with(['.', '[', ']', ':']));
        let (location, node, rest) = match self {
            Self::Scalar(_) => None,
            Self::List(items) => (items.iter().enumerate())
                .find_map(|(index, item)| Some((item.referenced, &item.value, after(&index.to_string())?))),
            Self::Map(fields) => {
                fields.iter().find_map(|(name, node)| Some((name.referenced, node, after(&name.value)?)))
            }
        }?;
        Some(node.locate(rest).unwrap_or(location))
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
