//! `Cast`, `ExtractField`, `Flatten` and `MaskField`.

use serde_json::{Value, json};

use super::options::Options;
use super::{input_format, path};

const CAST_TYPES: [(&str, &str); 8] = [
    ("int8", "tinyint"),
    ("int16", "smallint"),
    ("int32", "int"),
    ("int64", "bigint"),
    ("float32", "float"),
    ("float64", "double"),
    ("boolean", "boolean"),
    ("string", "string"),
];

pub fn cast(options: &mut Options<'_>) -> Option<Vec<Value>> {
    options.read_null_handling();
    options.required("spec")?;
    let items = options.list("spec");
    let mut casts = Vec::new();
    for item in &items {
        let (field, given) = match item.split_once(':') {
            Some((field, given)) => (Some(field.trim()), given.trim()),
            None if items.len() == 1 => (None, item.as_str()),
            None => return options.refuse("spec", format_args!("{item:?} is not field:type")),
        };
        let Some((_, column_type)) = CAST_TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(given)) else {
            let names = CAST_TYPES.map(|(name, _)| name).join(", ");
            return options.refuse("spec", format_args!("{given:?} is not one of {names}"));
        };
        casts.retain(|(earlier, _)| *earlier != field);
        casts.push((field, column_type));
    }
    options.note("spec", "a value that does not fit its type is a bad record, where Connect wraps a number around and takes any text but true for false");
    note_missing_fields(options, "spec");
    Some(
        casts.into_iter().flat_map(|(field, column_type)| cast_steps(field, &[json!({"type": column_type})])).collect(),
    )
}

/// Casts of a field, or of the whole value. Each is given without its path.
pub fn cast_steps(field: Option<&str>, casts: &[Value]) -> Vec<Value> {
    const WHOLE: &str = "value";
    let steps = casts.iter().map(|cast| {
        let mut step = json!({"path": path(&[field.unwrap_or(WHOLE)])});
        cast.as_object().into_iter().flatten().for_each(|(name, value)| step[name] = value.clone());
        json!({"cast": step})
    });
    if field.is_some() {
        return steps.collect();
    }
    [json!({"hoist": {"name": WHOLE}})].into_iter().chain(steps).chain([json!({"extract": {"path": WHOLE}})]).collect()
}

pub fn note_missing_fields(options: &mut Options<'_>, option: &str) {
    if !input_format(options.draft).has_schema() {
        options.note(option, "a field that a record lacks stays absent, where Connect adds it as null");
    }
}

pub fn mask(options: &mut Options<'_>) -> Option<Vec<Value>> {
    options.read_null_handling();
    options.required("fields")?;
    let (name, value) = options.text("replacement").map_or(("empty", json!(true)), |text| ("with", json!(text)));
    note_missing_fields(options, "fields");
    Some(options.list("fields").iter().map(|field| json!({"mask": {"path": path(&[field]), name: value}})).collect())
}

pub fn flatten(options: &mut Options<'_>) -> Option<Vec<Value>> {
    options.read_null_handling();
    Some(vec![json!({"flatten": {"delimiter": options.text_or("delimiter", ".")}})])
}

pub fn extract(options: &mut Options<'_>) -> Option<Vec<Value>> {
    options.read_null_handling();
    let is_nested = options.choice("field.syntax.version", &[("V1", false), ("V2", true)]) == Some(true);
    let field = options.required("field")?;
    let names = if is_nested { nested_names(&field) } else { Some(vec![field]) };
    let Some(names) = names else { return options.refuse("field", "has a backtick that is not closed") };
    Some(vec![json!({"extract": {"path": path(&names)}})])
}

/// Names joined by dots. One in backticks may hold dots, and ends at a backtick before a dot that has no backslash.
fn nested_names(field: &str) -> Option<Vec<String>> {
    let (mut names, mut pieces) = (Vec::new(), field.split('.'));
    while let Some(piece) = pieces.next() {
        let Some(mut name) = piece.strip_prefix('`').map(String::from) else {
            names.push(piece.into());
            continue;
        };
        while !name.ends_with('`') || name.ends_with("\\`") {
            if let Some(start) = name.strip_suffix("\\`") {
                name = format!("{start}`");
            }
            name = format!("{name}.{}", pieces.next()?);
        }
        name.pop();
        names.push(name);
    }
    Some(names)
}
