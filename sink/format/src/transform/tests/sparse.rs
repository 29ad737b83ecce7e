//! A sparse tree against a whole one, which the same steps get when one has a `when`.

use fastrand::Rng;

use crate::json::PathTree;
use crate::testing::*;
use crate::transform::{Guide, HashKeys, Steps, Storage, Tree};

fn any_text(rng: &mut Rng, depth: usize, spaces: &[&str]) -> String {
    let space = |rng: &mut Rng| *rng.choice(spaces).unwrap();
    let closer = match if depth == 0 { 0 } else { rng.u8(if depth < 4 { 0..8 } else { 5..8 }) } {
        0..3 => '}',
        3..5 => ']',
        5 if rng.u8(..4) == 0 => return rng.choice([r#""x,""#, r#""7""#, r#""{\"a\":1}""#, r#""[""#]).unwrap().into(),
        _ => return rng.choice(["1", "7", "-0.50", "true", "null"]).unwrap().into(),
    };
    let parts = (0..rng.usize(..5)).map(|_| {
        let name = rng.choice(["a", "b", "c", "a", "b", "c", "a.b", r"\u0061", ""]).unwrap();
        let name = if closer == '}' { format!("\"{name}\"{}:{}", space(rng), space(rng)) } else { String::new() };
        format!("{}{name}{}{}", space(rng), any_text(rng, depth + 1, spaces), space(rng))
    });
    let parts = Vec::from_iter(parts).join(",");
    format!("{}{parts}{}{closer}", if closer == '}' { '{' } else { '[' }, space(rng))
}

fn any_path(rng: &mut Rng) -> String {
    let first = rng.choice(["a", "b", "c", "*"]).unwrap();
    let rest = (0..rng.usize(..3)).map(|_| rng.choice([".a", ".b", ".c", ".*", "[]", "[].a"]).unwrap());
    [first].into_iter().chain(rest).collect()
}

fn any_step(rng: &mut Rng) -> Value {
    let (path, other) = (any_path(rng), any_path(rng));
    match rng.u8(..10) {
        0 => json!({"filter": {"drop": {"any": [{"path": path, "equals": 7}, {"path": other, "matches": "x."}]}}}),
        1 => json!({"mask": {"path": path}}),
        2 => json!({"mask": {"path": path, "empty": true}}),
        3 => json!({"hash": {"path": path}}),
        4 => json!({"cast": {"path": path, "type": rng.choice(["string", "bigint", "json"])}}),
        6 => json!({"mask": {"path": path, "with": 5}}),
        7 => json!({"filter": {"drop": {"all": [{"path": path, "exists": true}, {"path": other, "exists": false}]}}}),
        5 if path != other => json!({"drop": [path, other]}),
        _ => json!({"drop": [path]}),
    }
}

fn guide(spec: Value) -> Option<Guide> {
    let layout = layout(spec);
    let mut steps = Steps::new(&layout, false);
    for (index, transform) in layout.transforms.iter().enumerate() {
        steps.push_transform(index, transform, &HashKeys::default()).unwrap();
    }
    steps.guide()
}

#[test]
fn a_sparse_tree_gives_the_bytes_folders_errors_and_matches_of_a_whole_one() {
    let mut sparse_cases = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let steps = Vec::from_iter((0..rng.usize(1..4)).map(|_| any_step(rng)));
        let folders = json!([{"field": {"path": rng.choice(["c", "b.a", "a.0", "d"]), "name": "f"}}]);
        let fields = (rng.u8(..4) == 0).then(|| json!({"drop": [any_path(rng)]}));
        let spec = json!({"transforms": steps, "partitionBy": folders, "output": {"fields": fields}});
        let mut unguided = spec.clone();
        unguided["transforms"][0]["when"] = json!({"topic": {}, "equals": "t"});
        assert!(guide(unguided.clone()).is_none());
        let [sparse, whole] = [spec.clone(), unguided].map(|spec| Format::new(&layout(spec), &Schemas::default()));
        // A folder on a dropped field is refused.
        let (Ok(sparse), Ok(whole)) = (sparse, whole) else { continue };
        let guide = guide(spec.clone()).expect("these steps have a guide");

        for spaces in [&[""][..], &["", "", " ", "\n\t"]].repeat(4) {
            let mut text = any_text(rng, 0, spaces);
            if rng.u8(..20) == 0 {
                text.remove(rng.usize(..text.len()));
            }
            let outcome = |format: &Format| {
                let stored = store(format, &record(&text)).map(|it| (it.folder, String::from_utf8(it.row).unwrap()));
                (stored, format.unmatched_paths())
            };
            assert_eq!(outcome(&sparse), outcome(&whole), "seed {seed}: {spec} on {text}");
            sparse_cases +=
                u32::from(Tree::scan(text.as_bytes(), &guide, &PathTree::default(), &mut Storage::default()));
        }
    }
    assert!(sparse_cases > 10_000, "only {sparse_cases} of 24,000 had a sparse tree");
}
