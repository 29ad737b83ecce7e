//! Seeded property tests.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use s3sink_api::spec::FieldEdits;

use super::*;

const PIECES: [&str; 24] = [
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    " ",
    ":",
    ",",
    "=",
    "#",
    "/*",
    "//",
    "{",
    "}",
    "[",
    "${",
    "é",
    "\u{2028}",
    "\0",
    "-1",
    "9999999999999999999",
    "on",
    "1e3",
    "@",
];

fn noise(rng: &mut Rng) -> String {
    (0..rng.usize(..4)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_valid_sink() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cases/connector-configs");
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    files.sort();
    let answers = ["s3.bucket.name=b", "value.converter=AvroConverter", "value.converter.schema.registry.url=http://r"]
        .map(String::from);
    let (mut rng, mut printed) = (Rng::with_seed(7), 0);
    for _ in 0..1500 {
        let mut text = files[rng.usize(..files.len())].clone();
        for _ in 0..rng.usize(1..3) {
            let start = text.floor_char_boundary(rng.usize(..text.len()));
            text.replace_range(start..text.floor_char_boundary(start + rng.usize(..6)), &noise(&mut rng));
        }
        let Ok(mut connector) = source::connector(&text, Path::new("-"), None) else { continue };
        override_settings(&mut connector.settings, &answers).unwrap();
        let imported = import(connector);
        printed += usize::from(imported.manifest.is_some() && imported.spec().is_object());
    }
    assert!(printed > 100, "{printed}");
}

#[test]
fn odd_templates_and_statements_are_refused_or_give_a_valid_sink() {
    let folders =
        ["/", "/", "/", "a", "a=", "{{topic}}", "{{partition}}", "{{key}}", "{{timestamp:unit=dd}}", "{{", "$"];
    let clauses = [" PARTITIONBY ", " PROPERTIES(", ")", "_date.", "_key", "_topic", "dd", ",", ",", "`", ".", ";"];
    let mut rng = Rng::with_seed(7);
    let mut printed = 0;
    for _ in 0..1000 {
        let mut odd = |pieces: &[&str]| -> String {
            let piece =
                |_| if rng.usize(..8) == 0 { noise(&mut rng) } else { pieces[rng.usize(..pieces.len())].into() };
            (0..4).map(piece).collect()
        };
        for (base, setting) in [
            (aiven::AIVEN, format!("file.name.template=a{}/{{{{start_offset}}}}", odd(&folders))),
            (
                lenses::LENSES,
                format!("connect.s3.kcql=INSERT INTO lake SELECT * FROM orders PARTITIONBY {}", odd(&clauses)),
            ),
        ] {
            let mut connector = source::connector(base, Path::new("-"), None).unwrap();
            override_settings(&mut connector.settings, &[setting]).unwrap();
            let imported = import(connector);
            printed += usize::from(imported.manifest.is_some() && imported.spec().is_object());
        }
    }
    assert!(printed > 100, "{printed}");
}

#[test]
fn odd_logins_cause_no_panic() {
    let mut rng = Rng::with_seed(7);
    for _ in 0..500 {
        let mut connector = source::connector(PLAIN, Path::new("-"), None).unwrap();
        let mut odd = || [noise(&mut rng), noise(&mut rng), noise(&mut rng)].join("username=");
        let login = [
            format!("sasl.jaas.config={}", odd()),
            format!("value.converter.schema.registry.url={}", odd()),
            format!("value.converter.basic.auth.user.info={}", odd()),
        ];
        let fixed = ["security.protocol=SASL_SSL", "sasl.mechanism=PLAIN", "value.converter=Avro"].map(String::from);
        override_settings(&mut connector.settings, &[login, fixed].concat()).unwrap();
        let imported = import(connector);
        assert!(imported.manifest.is_none() || imported.spec()["kafka"]["sasl"]["password"]["key"] == "password");
    }
}

#[test]
fn any_text_reads_back_from_the_yaml() {
    let mut rng = Rng::with_seed(7);
    for _ in 0..1000 {
        let mut text = || noise(&mut rng);
        let manifest =
            json!({"spec": {"a": text(), text(): [text()], "b": {text(): text()}, "c": [{text(): {"d": text()}}]}});
        let written = yaml::write(&manifest, &BTreeMap::new());
        assert_eq!(serde_saphyr::from_str::<Value>(&written).unwrap(), manifest, "{written}");
    }
}

type Row = BTreeMap<String, String>;

/// Adds a random transform to the properties, and applies it to the row as Connect would.
fn add_transform(rng: &mut Rng, alias: usize, properties: &mut String, row: &mut Row) {
    let names = ["a", "b", "c", "d", "e", "f"].map(String::from);
    let mut set = |option: &str, value: &str| properties.push_str(&format!("transforms.{alias}.{option}={value}\n"));
    let [one, other] = [(); 2].map(|()| names[rng.usize(..names.len())].clone());
    let kind = rng.usize(..4);
    set("type", if kind == 0 { "InsertField$Value" } else { "ReplaceField$Value" });
    match kind {
        0 => {
            set("static.field", &one);
            set("static.value", &alias.to_string());
            row.insert(one, alias.to_string());
        }
        1 => {
            set("exclude", &one);
            row.remove(&one);
        }
        2 => {
            set("include", &names.iter().filter(|name| **name != one).cloned().collect::<Vec<_>>().join(","));
            row.remove(&one);
        }
        // Two fields of one name are an error in Connect too.
        _ if row.contains_key(&one) && !row.contains_key(&other) => {
            set("renames", &format!("{one}:{other}"));
            let value = row.remove(&one).unwrap();
            row.insert(other, value);
        }
        _ => {}
    }
}

#[test]
fn a_chain_of_transforms_and_its_edits_give_the_same_row() {
    let original: Row = ["a", "b", "c", "d"].map(|name| (name.into(), name.into())).into();
    for seed in 0..1500 {
        let (mut rng, mut properties, mut expected) =
            (Rng::with_seed(seed), "transforms=0,1,2,3\n".to_owned(), original.clone());
        (0..4).for_each(|alias| add_transform(&mut rng, alias, &mut properties, &mut expected));
        let imported = with(&properties);
        assert!(imported.manifest.is_some(), "{properties}{}", imported.said());
        let edits: FieldEdits = serde_json::from_value(imported.spec()["output"]["fields"].take()).unwrap_or_default();

        let mut row = Row::new();
        for name in original
            .keys()
            .filter(|name| !edits.drop.contains(name) && (edits.keep.is_empty() || edits.keep.contains(name)))
        {
            match edits.rename.iter().find(|rename| rename.from == *name) {
                None if edits.add.iter().any(|added| added.name == *name) => {}
                renamed => assert_eq!(
                    row.insert(renamed.map_or(name, |rename| &rename.to).clone(), name.clone()),
                    None,
                    "{properties}"
                ),
            }
        }
        row.extend(edits.add.iter().map(|added| (added.name.clone(), added.value.clone().unwrap())));
        assert_eq!(row, expected, "{properties}{edits:?}");
    }
}
