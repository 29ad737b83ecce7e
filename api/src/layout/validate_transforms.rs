//! Whether each transform can work on what the ones before it give.

use serde_json::Value;

use super::edit_tree::MAX_EDITS;
use super::validate_rows::validate_added;
use super::{
    Clause, ColumnType, InputPattern, Layout, MovePaths, Pattern, Step, Subject, Test, TimePattern, ensure,
    parse_single_path,
};
use crate::spec::{Cast, Condition, FieldSource, Mask, OutputFormat, Transform};

const MAX_CONDITION_DEPTH: usize = 8;
const MAX_VALUES: usize = 10_000;
const MAX_EXACT_FLOAT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
const MAX_TEXT_CHARACTERS: usize = 4_096;

impl Layout {
    pub(super) fn validate_transforms(&self) -> Result<(), String> {
        let most = Transform::MAX_COUNT;
        ensure(self.transforms.len() <= most, &format!("spec.transforms: at most {most} steps are allowed"))?;
        let mut has_fields = self.value_format.has_fields();
        for (index, transform) in self.transforms.iter().enumerate() {
            self.validate_transform(transform, has_fields)
                .map_err(|problem| format!("spec.transforms[{index}]{problem}"))?;
            has_fields |= transform.hoist.is_some();
        }
        Ok(())
    }

    fn validate_transform(&self, transform: &Transform, has_fields: bool) -> Result<(), String> {
        let step = transform.step()?;
        if let Some(when) = &transform.when {
            self.validate_condition(when, has_fields, 1).map_err(|problem| format!(".when{problem}"))?;
            ensure(
                !when.tests(&|subject| subject.is_in(FieldSource::Value)),
                ".when: can test only the topic, a header or the key",
            )?;
        }
        self.validate_step(step, has_fields, transform.when.is_some())
            .map_err(|problem| format!(".{}{problem}", step.name()))
    }

    fn validate_step(&self, step: Step<'_>, has_fields: bool, has_when: bool) -> Result<(), String> {
        if let Step::Filter { keeps, condition } = step {
            let name = if keeps { "keep" } else { "drop" };
            return self.validate_condition(condition, has_fields, 1).map_err(|problem| format!(".{name}{problem}"));
        }
        ensure(
            self.format != OutputFormat::Bytes,
            ": format: Bytes writes values untouched, so only filter can be used",
        )?;
        ensure(has_fields || (matches!(step, Step::Hoist(_)) && !has_when), &self.no_fields(FieldSource::Value))?;
        let at = |field: &'static str| move |problem: String| format!("{field}: {problem}");
        match step {
            Step::Filter { .. } => Ok(()),
            Step::Debezium(debezium) => {
                ensure(debezium.add.len() <= MAX_EDITS, &format!(".add: at most {MAX_EDITS} are allowed"))?;
                debezium.add.iter().try_for_each(|path| validate_single_path(path)).map_err(at(".add"))
            }
            Step::Drop(paths) | Step::Keep(paths) => {
                ensure((1..=MAX_EDITS).contains(&paths.len()), &format!(": list 1 to {MAX_EDITS} paths"))?;
                paths.iter().try_for_each(|path| validate_path(path)).map_err(at(""))
            }
            Step::Rename(rename) => {
                validate_path(&rename.from).map_err(at(".from"))?;
                validate_path(&rename.to).map_err(at(".to"))?;
                MovePaths::of(rename).map(drop).map_err(at(""))
            }
            Step::Mask(Mask { path, with, empty }) => {
                validate_path(path).map_err(at(".path"))?;
                ensure(with.is_none() || *empty != Some(true), ": set with or empty, not both")?;
                with.iter().try_for_each(validate_scalar).map_err(at(".with"))
            }
            Step::Hash(hash) => validate_path(&hash.path).map_err(at(".path")),
            Step::Cast(cast) => validate_path(&cast.path).map_err(at(".path")).and_then(|()| validate_cast(cast)),
            Step::Flatten(flatten) => {
                let length = flatten.delimiter.iter().flat_map(|it| it.chars()).count();
                ensure(length <= 16, ".delimiter: at most 16 characters are allowed")
            }
            Step::Add(added) => validate_length(&added.name).map_err(at(".name")).and_then(|()| validate_added(added)),
            Step::Extract(extract) => validate_single_path(&extract.path).map_err(at(".path")),
            Step::Hoist(hoist) => validate_length(&hoist.name).map_err(at(".name")),
        }
    }

    fn validate_condition(&self, condition: &Condition, has_fields: bool, depth: usize) -> Result<(), String> {
        ensure(depth <= MAX_CONDITION_DEPTH, &format!(": conditions may be nested {MAX_CONDITION_DEPTH} deep"))?;
        let each = |name: &str, parts: &[Condition]| {
            ensure((1..=MAX_EDITS).contains(&parts.len()), &format!(".{name}: list 1 to {MAX_EDITS} conditions"))?;
            parts.iter().enumerate().try_for_each(|(index, part)| {
                self.validate_condition(part, has_fields, depth + 1)
                    .map_err(|problem| format!(".{name}[{index}]{problem}"))
            })
        };
        let (subject, test) = match condition.clause().map_err(|problem| format!(": {problem}"))? {
            Clause::Test(subject, test) => (subject, test),
            Clause::All(parts) => return each("all", parts),
            Clause::Any(parts) => return each("any", parts),
            Clause::Not(inner) => {
                return self
                    .validate_condition(inner, has_fields, depth + 1)
                    .map_err(|problem| format!(".not{problem}"));
            }
        };
        match subject {
            Subject::Field { from, path: Some(path) } => {
                let has_fields = if from == FieldSource::Key { self.key_format.has_fields() } else { has_fields };
                ensure(has_fields, &self.no_fields(from))?;
                validate_path(path).map_err(|problem| format!(".path: {problem}"))?;
            }
            Subject::Header(name) => validate_length(name).map_err(|problem| format!(".header: {problem}"))?,
            Subject::Field { path: None, .. } | Subject::Topic => {}
        }
        match test {
            Test::OneOf(values) => {
                ensure((1..=MAX_VALUES).contains(&values.len()), &format!(".in: list 1 to {MAX_VALUES} values"))?;
                values.iter().try_for_each(validate_scalar).map_err(|problem| format!(": {problem}"))
            }
            Test::Matches(pattern) => validate_scalar(&pattern.into())
                .and_then(|()| Pattern::new(pattern).map(drop))
                .map_err(|problem| format!(".matches: {problem}")),
            Test::Exists(_) => Ok(()),
        }
    }

    fn no_fields(&self, from: FieldSource) -> String {
        let (format, side) = match from {
            FieldSource::Value => (self.value_format, "value"),
            FieldSource::Key => (self.key_format, "key"),
        };
        format!(": spec.input.{side}.format is {format:?}, which has no fields; set it to the {side}'s real format")
    }
}

fn validate_length(name: &str) -> Result<(), String> {
    ensure((1..=256).contains(&name.chars().count()), "use 1 to 256 characters")
}

fn validate_path(path: &str) -> Result<(), String> {
    validate_length(path)?;
    ensure(
        !path.starts_with("$.."),
        &format!("{path:?} looks at every depth, which no path does; give each path to the field"),
    )
}

fn validate_single_path(path: &str) -> Result<(), String> {
    validate_length(path).and_then(|()| parse_single_path(path).map(drop))
}

fn validate_scalar(value: &Value) -> Result<(), String> {
    match value {
        Value::Bool(_) => Ok(()),
        Value::Number(number) => ensure(
            !number.is_f64() || number.as_f64().is_some_and(|it| it.abs() < MAX_EXACT_FLOAT),
            "a number of this size loses digits on its way here; put it in quotes",
        ),
        Value::String(text) => ensure(
            text.chars().count() <= MAX_TEXT_CHARACTERS,
            &format!("at most {MAX_TEXT_CHARACTERS} characters are allowed"),
        ),
        _ => Err("a value must be a text, a number or a boolean; for a list of values use in".into()),
    }
}

fn validate_cast(Cast { r#type, unit, pattern, .. }: &Cast) -> Result<(), String> {
    let parsed = ColumnType::parse(r#type).map_err(|problem| format!(".type: {problem}"))?;
    let has_time = parsed.holds(&|inner| matches!(inner, ColumnType::Timestamp { .. } | ColumnType::Date));
    let writes_time = parsed == ColumnType::String && pattern.is_some();
    ensure(
        unit.is_none() || has_time || writes_time || parsed == ColumnType::Integer { bits: 64 },
        ".unit: needs the type timestamp, date or bigint, or string with a pattern",
    )?;
    let Some(pattern) = pattern else { return Ok(()) };
    ensure(has_time || writes_time, ".pattern: needs the type timestamp, date or string")?;
    let parse =
        |()| if has_time { InputPattern::parse(pattern).map(drop) } else { TimePattern::parse(pattern).map(drop) };
    validate_length(pattern).and_then(parse).map_err(|problem| format!(".pattern: {problem}"))
}
