//! Says how the sink's objects are named, where the connector names its own differently.

use serde_json::Value;

use crate::import::draft::Draft;

/// `theirs` is in the same notation: `<topic>-<partition>-<first offset>.json`.
pub fn compare(draft: &mut Draft, key: &str, theirs: &str) {
    let Some(ours) = pattern(draft).filter(|ours| ours != theirs) else { return };
    draft.note(key, format_args!("the folders stay, but objects are named {ours}, where the connector's are {theirs}"));
}

fn pattern(draft: &Draft) -> Option<String> {
    let text = |field: &str| draft.get(&format!("output.{field}")).and_then(Value::as_str);
    let (format, codec) = (text("format")?, text("compression"));
    let suffix = match codec {
        Some("Gzip") => ".gz",
        Some("Zstd") if format == "Parquet" => ".zstd",
        Some("Zstd") => ".zst",
        None if format == "Parquet" => ".snappy",
        _ => "",
    };
    let extension = match format {
        "Avro" => ".avro".into(),
        "Parquet" => format!("{suffix}.parquet"),
        "Bytes" => format!("{}{suffix}", text("extension").unwrap_or(".bin")),
        _ => format!(".json{suffix}"),
    };
    Some(["<topic>", "<partition>", "<first offset>"].join(text("fileDelimiter").unwrap_or("+")) + &extension)
}
