//! Paths to fields.

/// Splits a dotted path, or a JSON Pointer (RFC 6901), into its steps. The empty path is the whole value.
pub fn parse_path(path: &str) -> Result<Vec<String>, String> {
    if path.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(pointer) = path.strip_prefix('/') {
        return pointer.split('/').map(|step| unescape(step, path)).collect();
    }
    if path.starts_with("$.") {
        return Err(format!("{path:?} looks like JSONPath; write it without the leading \"$.\""));
    }
    if path.split('.').any(str::is_empty) {
        return Err(format!(
            "{path:?} has an empty step; for a name with a dot in it, use a JSON Pointer such as /a.b"
        ));
    }
    Ok(path.split('.').map(String::from).collect())
}

/// The legs of a column's path. Each leg after the first is followed in every element of what the one before leads to.
pub fn parse_column_path(path: &str) -> Result<Vec<Vec<String>>, String> {
    let steps = parse_path(path)?;
    if path.starts_with('/') {
        return Ok(vec![steps]);
    }
    let (mut legs, mut leg) = (Vec::new(), Vec::new());
    for step in &steps {
        let name = step.trim_end_matches("[]");
        if name.is_empty() || name == "*" || name.contains(['[', ']']) {
            return Err(format!(
                "{path:?} is not a path; write items[].sku for every element, or items.0.sku for the first"
            ));
        }
        leg.push(name.to_owned());
        legs.extend((0..(step.len() - name.len()) / 2).map(|_| std::mem::take(&mut leg)));
    }
    legs.push(leg);
    Ok(legs)
}

/// A step as a position in an array: digits with no leading zero.
pub fn array_index(step: &str) -> Option<usize> {
    step.parse().ok().filter(|_| step == "0" || !step.starts_with(['0', '+']))
}

fn unescape(step: &str, path: &str) -> Result<String, String> {
    if step.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
        return Err(format!("{path:?} is not a JSON Pointer; write ~ as ~0, and / inside a name as ~1"));
    }
    Ok(step.replace("~1", "/").replace("~0", "~"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dotted_paths_and_pointers_give_their_steps() {
        assert_eq!(parse_path("user.country").unwrap(), ["user", "country"]);
        assert_eq!(parse_path("/a.b/~01/x~1y/").unwrap(), ["a.b", "~1", "x/y", ""]);
        for bad in ["a..b", ".a", "a.", "/a~", "/~2", "/~~0", "$.a"] {
            assert!(parse_path(bad).is_err(), "{bad}");
        }
    }
}
