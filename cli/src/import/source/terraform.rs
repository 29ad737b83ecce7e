//! Reads Terraform's HCL into a tree, working out only what the file itself settles: literals, locals and defaults.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, anyhow, ensure};
use hcl_edit::expr::{Expression, FuncCall, ObjectKey, Traversal, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::template::Element;
use serde_json::{Map, Value};

use super::{ParsedFile, scalar};

/// Stands for any other expression, and reads as the reference that it is.
const UNRESOLVED: &str = "${…}";
/// Locals can refer to one another in a circle, or double at each step.
const MOST_DEPTH: usize = 200;
const MOST_WORK: usize = 32 << 20;

pub fn parse(text: &str) -> Result<ParsedFile> {
    let body: Body = text.parse().map_err(|error: hcl_edit::parser::Error| {
        anyhow!("it is not valid Terraform at line {}: {}", error.location().line(), error.message())
    })?;
    let mut evaluator = Evaluator::default();
    for attribute in body.get_blocks("locals").flat_map(|block| block.body.attributes()) {
        evaluator.definitions.insert(format!("local.{}", attribute.key.as_str()), &attribute.value);
    }
    for block in body.get_blocks("variable") {
        if let (Some(name), Some(default)) = (block.labels.first(), block.body.get_attribute("default")) {
            evaluator.definitions.insert(format!("var.{}", name.as_str()), &default.value);
        }
    }
    // A snippet may be just the inside of a resource.
    let bodies =
        body.blocks().filter(|block| block.has_ident("resource") || block.has_ident("module")).map(|block| &block.body);
    let is_connector = |body: &&Body| {
        ["connector_configuration", "config", "config_nonsensitive"].iter().any(|name| body.has_attribute(name))
    };
    let documents = bodies.chain([&body]).filter(is_connector).map(|body| evaluator.body(body)).collect();
    ensure!(!evaluator.gave_up, "its locals refer to one another in a circle, or grow too large");
    ensure!(
        !evaluator.merges_unresolved,
        "it merges in settings from elsewhere; import the output of `terraform show -json` instead"
    );
    Ok(ParsedFile { documents, defaulted_variables: evaluator.defaulted_variables })
}

#[derive(Default)]
struct Evaluator<'a> {
    definitions: HashMap<String, &'a Expression>,
    defaulted_variables: BTreeSet<String>,
    merges_unresolved: bool,
    work: usize,
    gave_up: bool,
}

impl Evaluator<'_> {
    fn body(&mut self, body: &Body) -> Value {
        let mut members = Map::new();
        for attribute in body.attributes().filter(|attribute| attribute.key.as_str() != "tags") {
            members.insert(attribute.key.as_str().into(), self.value(&attribute.value, 0));
        }
        for block in body.blocks() {
            members.insert(block.ident.as_str().into(), self.body(&block.body));
        }
        members.into()
    }

    fn value(&mut self, expression: &Expression, depth: usize) -> Value {
        self.work += 32 + expression.as_str().map_or(0, str::len);
        self.gave_up |= depth > MOST_DEPTH || self.work > MOST_WORK;
        if self.gave_up {
            return Value::Null;
        }
        let depth = depth + 1;
        match expression {
            Expression::Null(_) => Value::Null,
            Expression::Bool(flag) => (*flag.value()).into(),
            Expression::Number(number) => {
                number.value().as_i64().map_or_else(|| number.value().as_f64().into(), Value::from)
            }
            Expression::String(text) => text.as_str().into(),
            Expression::Parenthesis(inner) => self.value(inner.inner(), depth),
            Expression::Array(items) => items.iter().map(|item| self.value(item, depth)).collect(),
            Expression::Object(object) => {
                object.iter().map(|(key, value)| (self.key(key, depth), self.value(value.expr(), depth))).collect()
            }
            Expression::StringTemplate(template) => self.template(template.iter(), depth),
            Expression::HeredocTemplate(heredoc) => self.template(heredoc.template.iter(), depth),
            Expression::Traversal(traversal) => self.look_up(traversal, depth),
            Expression::FuncCall(call) => self.call(call, depth),
            _ => UNRESOLVED.into(),
        }
    }

    fn key(&mut self, key: &ObjectKey, depth: usize) -> String {
        let key = match key {
            ObjectKey::Ident(name) => name.as_str().into(),
            ObjectKey::Expression(expression) => self.text(expression, depth),
        };
        self.merges_unresolved |= key.contains(UNRESOLVED);
        self.work += key.len();
        key
    }

    fn text(&mut self, expression: &Expression, depth: usize) -> String {
        scalar(&self.value(expression, depth)).unwrap_or_else(|| UNRESOLVED.into())
    }

    fn template<'e>(&mut self, elements: impl Iterator<Item = &'e Element>, depth: usize) -> Value {
        let piece = |element: &Element| match element {
            Element::Literal(text) => {
                self.work += text.len();
                text.as_str().to_owned()
            }
            Element::Interpolation(interpolation) => self.text(&interpolation.expr, depth),
            Element::Directive(_) => UNRESOLVED.into(),
        };
        elements.map(piece).collect::<String>().into()
    }

    fn look_up(&mut self, traversal: &Traversal, depth: usize) -> Value {
        let (Expression::Variable(root), [operator]) = (&traversal.expr, &traversal.operators[..]) else {
            return UNRESOLVED.into();
        };
        let TraversalOperator::GetAttr(name) = operator.value() else { return UNRESOLVED.into() };
        let name = format!("{}.{}", root.as_str(), name.as_str());
        // A default of null or "" only says that the value comes from elsewhere.
        let is_real = |definition: &&Expression| {
            root.as_str() == "local" || !(definition.is_null() || definition.as_str() == Some(""))
        };
        let Some(definition) = self.definitions.get(&name).copied().filter(is_real) else { return UNRESOLVED.into() };
        if root.as_str() == "var" {
            self.defaulted_variables.insert(name);
        }
        self.value(definition, depth)
    }

    fn call(&mut self, call: &FuncCall, depth: usize) -> Value {
        let arguments: Vec<_> = call.args.iter().map(|argument| self.value(argument, depth)).collect();
        match (call.name.name.as_str(), &arguments[..]) {
            ("tostring" | "tomap" | "sensitive", [only]) => only.clone(),
            ("join", [Value::String(comma), list @ Value::Array(_)]) if comma.trim() == "," => list.clone(),
            ("merge", maps) => {
                self.merges_unresolved |= !maps.iter().all(Value::is_object);
                maps.iter().filter_map(Value::as_object).flat_map(Map::clone).collect()
            }
            _ => UNRESOLVED.into(),
        }
    }
}
