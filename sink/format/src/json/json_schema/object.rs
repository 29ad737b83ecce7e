//! Gathers the properties that all the definitions of one object declare.

use std::collections::{HashMap, HashSet};

use super::subschema::Subschema;

/// How a definition bears on a value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Bearing {
    Always,
    /// It is one branch of a `oneOf` or an `anyOf`.
    Choice,
    /// It may add properties, but does not make a record of what would be a map or JSON text.
    Addition,
    /// The same, for only some values. In the others its properties may hold anything.
    Condition,
}

/// The definitions of one value. The first decides its type, and the others add the properties that they declare.
#[derive(Clone)]
pub struct Definitions<'a> {
    pub first: Subschema<'a>,
    pub others: Vec<Subschema<'a>>,
    pub conditions: Vec<Subschema<'a>>,
    /// A value may follow another of them in place of the first, and so lack what that one requires.
    pub first_is_optional: bool,
}

pub struct Property<'a> {
    pub name: &'a str,
    /// `None` if its definitions disagree on its type.
    pub definitions: Option<Definitions<'a>>,
    pub is_required: bool,
    bearing: Bearing,
}

pub struct Object<'a> {
    pub properties: Vec<Property<'a>>,
    /// The schemas of members that are not named.
    pub unnamed: Vec<Subschema<'a>>,
    /// Whether one of those holds for every member that is not named.
    types_all_unnamed: bool,
}

impl<'a> Definitions<'a> {
    pub fn one(first: Subschema<'a>) -> Self {
        Self { first, others: Vec::new(), conditions: Vec::new(), first_is_optional: false }
    }

    /// The same value, seen by another definition first.
    pub fn led_by(&self, first: Subschema<'a>, more: impl IntoIterator<Item = Subschema<'a>>) -> Self {
        let others = self.others.iter().copied().chain(more).collect();
        Self { first, others, conditions: self.conditions.clone(), first_is_optional: self.first_is_optional }
    }

    pub fn with_conditions(mut self, of: Subschema<'a>) -> Self {
        self.conditions.extend(of.conditional());
        self
    }

    /// Those of a part of the value, such as an array's items.
    pub fn inside(&self, first: Subschema<'a>, keyword: &str) -> Result<Self, String> {
        let others = self.expanded()?.into_iter().filter_map(|(part, _)| part.get(keyword));
        let others = others.filter(|other| other.address() != first.address()).collect();
        Ok(Self { first, others, conditions: Vec::new(), first_is_optional: self.first_is_optional })
    }

    /// Each definition that bears on the value, once, with the additions last.
    fn expanded(&self) -> Result<Vec<(Subschema<'a>, Bearing)>, String> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        let (mut additions, mut conditions) = (self.others.clone(), self.conditions.clone());
        let mut add = |found: &mut Vec<_>, part: Subschema<'a>, bearing| {
            if seen.insert(part.address()) {
                found.push((part, bearing));
            }
        };
        add(&mut found, self.first, Bearing::Always);
        for next in 0.. {
            if next == found.len() {
                additions.drain(..).for_each(|part| add(&mut found, part, Bearing::Addition));
            }
            if next == found.len() {
                conditions.drain(..).for_each(|part| add(&mut found, part, Bearing::Condition));
            }
            let Some(&(part, bearing)) = found.get(next) else { break };
            let of_choices = if bearing == Bearing::Always { Bearing::Choice } else { bearing };
            part.parts()?.into_iter().for_each(|inner| add(&mut found, inner, bearing));
            part.choices().for_each(|inner| add(&mut found, inner, of_choices));
            conditions.extend(part.conditional());
        }
        Ok(found)
    }
}

impl<'a> Object<'a> {
    pub fn of(definitions: &Definitions<'a>, keeps_first_types: bool) -> Result<Self, String> {
        let mut object = Self { properties: Vec::new(), unnamed: Vec::new(), types_all_unnamed: false };
        let (mut positions, mut required) = (HashMap::new(), HashSet::new());
        for (part, bearing) in definitions.expanded()? {
            let always_holds = bearing == Bearing::Always && !definitions.first_is_optional;
            required.extend(part.list("required").filter(|_| always_holds).filter_map(|name| name.definition.as_str()));
            for (name, definition) in part.members("properties") {
                let position = *positions.entry(name).or_insert(object.properties.len());
                match object.properties.get_mut(position) {
                    Some(property) => {
                        property.add(definition, bearing, definitions.first_is_optional, keeps_first_types)
                    }
                    None => {
                        let definitions = (bearing != Bearing::Condition).then(|| Definitions::one(definition));
                        object.properties.push(Property { name, definitions, is_required: false, bearing });
                    }
                }
            }
            let additional = part.get("additionalProperties").or(part.get("unevaluatedProperties"));
            let is_closed = part.definition["additionalProperties"] == false;
            object.types_all_unnamed |= always_holds && (additional.is_some() || is_closed);
            object
                .unnamed
                .extend(additional.into_iter().chain(part.members("patternProperties").map(|(_, inner)| inner)));
        }
        object.properties.iter_mut().for_each(|property| property.is_required = required.contains(property.name));
        Ok(object)
    }

    pub fn is_record(&self) -> bool {
        self.properties.iter().any(|property| property.bearing <= Bearing::Choice)
    }

    /// The one schema that every member without a name follows, if there is one.
    pub fn unnamed_schema(&self) -> Option<Subschema<'a>> {
        let first = *self.unnamed.first().filter(|_| self.types_all_unnamed)?;
        self.unnamed.iter().all(|other| other.definition == first.definition).then_some(first)
    }
}

impl<'a> Property<'a> {
    fn add(&mut self, definition: Subschema<'a>, bearing: Bearing, is_in_choice: bool, keeps_first_types: bool) {
        let Some(known) = self.definitions.as_mut().filter(|known| known.first.definition != definition.definition)
        else {
            return;
        };
        let first_is_optional = self.bearing != Bearing::Always || is_in_choice;
        let is_retyped = bearing == Bearing::Choice && definition.definition.get("type").is_some();
        let may_widen = !keeps_first_types || self.bearing > Bearing::Choice;
        if is_retyped || (may_widen && first_is_optional && allows_more(definition, known.first)) {
            self.definitions = None;
        } else if bearing == Bearing::Condition {
            known.conditions.push(definition);
        } else {
            known.others.push(definition);
            known.first_is_optional |= first_is_optional;
        }
    }
}

/// Whether one definition names a type that the other does not take, for the value or for its items.
fn allows_more(one: Subschema<'_>, other: Subschema<'_>) -> bool {
    let differ = |one: Subschema<'_>, other: Subschema<'_>| {
        let theirs = other.allowed_types();
        let is_taken = |name: &&str| {
            theirs.contains(name) || *name == "null" || (*name == "integer" && theirs.contains(&"number"))
        };
        !one.allowed_types().iter().all(is_taken)
    };
    differ(one, other) || one.get("items").zip(other.get("items")).is_some_and(|(one, other)| differ(one, other))
}
