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
