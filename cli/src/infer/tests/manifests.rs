//! What `infer` keeps of the manifest that it is given.

use super::*;

const ADDED: &str = "    coerce: true
    restColumn: \"_rest\"
    columns:
      - {name: id, type: bigint}
      - {name: user, type: \"struct<name:string>\"}
";

fn rewritten(manifest: &str) -> Inferred {
    try_infer(manifest, &records(&[r#"{"id":1,"user":{"name":"a"}}"#])).unwrap()
}

#[test]
fn only_the_output_changes() {
    let parquet = format!("  output:\n    format: Parquet\n{ADDED}");
    let others = "\n  # Soon.\n  flush: {interval: 60s}\n---\nkind: Other\nspec:\n  output: 1\n";
    for (given, expected) in [
        ("", parquet.clone()),
        ("  output:\n", parquet.clone()),
        ("  output: {format: Parquet}\n", parquet.clone()),
        ("  output: {\n    format: Json\n  }\n", parquet.clone()),
        ("  output:\n    format: Bytes\n    separator: ' #'\n    extension: .txt\n", parquet.clone()),
        ("  output:\n    format: Json  # why\n", parquet.replace("Parquet", "Parquet  # why")),
    ] {
        let manifest = |output: &str| {
            let spec = if given.is_empty() {
                others.replacen("---", &format!("{output}---"), 1)
            } else {
                format!("{output}{others}")
            };
            format!("# Ours.\nkind: Other\nspec:\n  a: 1\n---\n{SINK}{spec}")
        };
        assert_eq!(rewritten(&manifest(given)).text, manifest(&expected));
        let on_windows = |output: &str| manifest(output).replace('\n', "\r\n");
        assert_eq!(rewritten(&on_windows(given)).text, on_windows(&expected));
    }
}

#[test]
fn declared_columns_stay_and_come_first() {
    let given = format!(
        "{SINK}  output:
    format: Avro
    columns:
    # The key.
    - name: key
      type: int
      path: id
    - {{name: name, type: string, path: user.name}}
    restColumn: more
"
    );
    let inferred = rewritten(&given);
    let user = "    - {name: user, type: \"struct<name:string>\"}\n    restColumn";
    assert_eq!(inferred.text, given.replace("    restColumn", user) + "    coerce: true\n");
    inferred.assert_says("1 column from 1 record, after the 2 already declared");

    let in_brackets = rewritten(&format!("{SINK}  output:\n    columns: [{{name: id, type: int}}]\n"));
    assert_eq!(in_brackets.columns(), ["id int", "user struct<name:string>"]);
}

#[test]
fn json_stays_json_and_any_other_form_is_written_anew() {
    let plain = rewritten(SINK).sink;
    let document: Value = serde_saphyr::from_str(SINK).unwrap();
    for json in [document.clone(), json!({"kind": "List", "items": [document]})] {
        let inferred = rewritten(&json.to_string());
        assert_eq!(inferred.sink, plain);
        assert_eq!(serde_json::from_str::<Value>(&inferred.text).unwrap()["kind"], json["kind"]);
    }
    let in_brackets = rewritten(&format!("# Ours.\n{document}"));
    assert_eq!(in_brackets.sink, plain);
    in_brackets.assert_says("written anew, without comments");
}
