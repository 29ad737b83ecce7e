//! Copies of types for steps to change, since the originals may be used elsewhere too.

use super::attributes::without;
use super::{Field, Kind, Node, NodeId, Schema};

impl Schema {
    /// A type with the name and attributes of `original`, or that very type if it is of this kind.
    pub fn edited(&mut self, original: NodeId, kind: Kind) -> NodeId {
        let node = self.node(original);
        if node.kind == kind {
            return original;
        }
        let attributes = without(&node.attributes, &["connect.default", "aliases"]);
        self.nodes.push(Node { kind, name: node.name.clone(), attributes, logical: None });
        self.nodes.len() - 1
    }
}

impl Field {
    /// A default of the old type need not be a value of the new one, and readers refuse a schema over that.
    pub fn with_type(&self, node: NodeId) -> Self {
        if node == self.node {
            return self.clone();
        }
        Self { attributes: without(&self.attributes, &["default"]), ..Self::new(&self.name, node) }
    }
}
