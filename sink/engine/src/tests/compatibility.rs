//! What this release writes is in the fixtures, and the first release can read it.

use super::*;

/// The files of a sink that starts at `Latest`, stores a batch with a listed record, and is adopted.
fn written() -> BTreeMap<String, Bytes> {
    let spec = json!({
        "kafka": {"start": {"from": "Latest"}},
        "output": {"fields": {"drop": ["user.email"]}},
        "flush": {"records": 3},
        "errors": {"skip": [{"topic": "t", "partition": 0, "offset": 6}]},
    });
    let mut world = World::new(spec, 1, |_| false);
    world.leader_epoch = Some(4);
    world.feed(0, 9, 1);
    world.sink.spec.s3.adopt = Some(world.sink.group_id());
    world.sink.spec.kafka.group_id = Some("heir".into());
    world.restart();
    let note = world.log.committed.unwrap().1;
    let name = |key: String| key.rsplit('/').next().unwrap().to_owned();
    let files = world.files.into_iter().map(|(key, bytes)| (name(key), bytes));
    files.chain([("commit-metadata.txt".into(), note.into())]).collect()
}

/// The fixtures never change: every later release must read them. A new member gets a new folder.
/// Of two files with one name, the later is what is written now.
fn fixtures() -> Vec<(String, Bytes)> {
    let folders = ["owned", "portable", "epochs"]
        .map(|name| format!("{}/../../tests/fixtures/ledger-v1-{name}", env!("CARGO_MANIFEST_DIR")));
    let read =
        |file: std::fs::DirEntry| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap().into());
    folders.iter().flat_map(|folder| std::fs::read_dir(folder).unwrap()).map(Result::unwrap).map(read).collect()
}

#[test]
fn the_fixtures_are_what_is_written() {
    let without_tokens = |files: BTreeMap<String, Bytes>| -> Vec<_> {
        let clear = |bytes: &[u8]| {
            let mut file = serde_json::from_slice(bytes).unwrap_or_else(|_| json!([str::from_utf8(bytes).unwrap()]));
            file.get_mut("token").map(Value::take);
            file
        };
        files.into_iter().map(|(name, bytes)| (name, clear(&bytes))).collect()
    };
    assert_eq!(without_tokens(fixtures().into_iter().collect()), without_tokens(written()));
}

#[test]
fn the_fixtures_are_read_whole() {
    for (name, bytes) in fixtures() {
        let again = match name.split(['.', '-']).next().unwrap() {
            "commit" => ledger::CommitNote::parse(str::from_utf8(&bytes).unwrap()).unwrap().to_string().into(),
            "topic" => ledger::to_bytes(&ledger::TopicFile::parse(&name, &bytes).unwrap(), 0),
            "owner" => ledger::to_bytes(&ledger::OwnerFile::parse(&name, &bytes).unwrap(), 0),
            "_sink" => ledger::to_bytes(&ledger::SinkFile::parse(&name, &bytes).unwrap(), 0),
            _ => ledger::to_bytes(&Entry::parse(&name, &bytes).unwrap(), 0),
        };
        assert_eq!(again, bytes, "{name}");
    }
}

/// That release ignores members that it does not know, except in a layout. It refuses other versions and kinds.
#[test]
fn the_first_release_can_read_what_is_written() {
    const KINDS: [&str; 8] = ["records", "start", "takeover", "moved", "offsetLoss", "logCut", "shortfall", "release"];
    let first = |name: &str| -> Value {
        let path = format!("{}/../../tests/fixtures/ledger-v1/{name}", env!("CARGO_MANIFEST_DIR"));
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
    };
    let has_members_of = |file: &Value, sample: &Value| {
        let same_type = |(name, value)| std::mem::discriminant(&file[name]) == std::mem::discriminant(value);
        assert!(sample.as_object().unwrap().iter().all(same_type), "{file}");
    };
    let (files, batch) = (written(), first(&ledger::entry_name(1)));
    let parse = |name: &str| serde_json::from_slice::<Value>(&files[name]).unwrap();
    has_members_of(&parse("topic.json"), &first("topic.json"));
    assert_eq!(parse("topic.json")["version"], 1);
    for entry in (0..3).map(|number| parse(&ledger::entry_name(number))) {
        has_members_of(&entry, &first(&ledger::entry_name(0)));
        assert!(entry["version"] == 1 && KINDS.iter().any(|kind| entry["kind"] == *kind), "{entry}");
    }
    let entry = parse(&ledger::entry_name(1));
    has_members_of(&entry["objects"][0], &batch["objects"][0]);
    let is_known = |name: &String| name == "fields" || batch["layout"].get(name).is_some();
    assert!(entry["layout"].as_object().unwrap().keys().all(is_known), "{entry}");

    // It must parse, or it would count as a reset. With an id that is not the topic's, it is ignored.
    let note = str::from_utf8(&files["commit-metadata.txt"]).unwrap();
    let (topic_id, number) = note.strip_prefix("s3sink:1:").unwrap().split_once(':').unwrap();
    assert_eq!((topic_id == "id", number.parse()), (false, Ok(2_u64)));
}

#[test]
fn a_ledger_of_the_first_release_goes_on_and_stays_its_own_sinks() {
    for (group_id, stop) in [("s3sink.default.orders", None), ("another", Some("ForeignLedger"))] {
        let mut world = World::unstarted(json!({"kafka": {"groupId": group_id}}), 2);
        let id = "q1Sh-9_ISia_zwGINzRvyQ";
        world.log.topic_id = TopicId(id.into());
        let entries = (0..3).map(ledger::entry_name).map(|name| (format!("{id}/0/{name}"), name));
        for (key, name) in entries.chain([("topic.json".into(), "topic.json".into())]) {
            let path = format!("{}/../../tests/fixtures/ledger-v1/{name}", env!("CARGO_MANIFEST_DIR"));
            world.files.insert(format!("topics/_s3sink/t/{key}"), std::fs::read(path).unwrap().into());
        }
        world.restart();
        let states = world.engine.reports().map(|report| (report.stored, report.stopped.map(|stop| stop.reason)));
        let expected = [125, 0].map(|offset| (stop.is_none().then_some(offset), stop.map(String::from)));
        assert_eq!(states.collect::<Vec<_>>(), expected);
    }
}

/// From a sink that switched to the topic scope with markers, but for the topic file, which is of one that began there.
#[test]
fn the_fixtures_of_a_topics_ledger_are_read_whole() {
    let read = |name: &str| {
        std::fs::read(format!("{}/../../tests/fixtures/ledger-v2/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    for key in (0..5).map(|number| format!("all/{}", ledger::entry_name(number))) {
        let bytes = read(&key);
        let ledger::Declaration { standing, contents } = ledger::Declaration::parse(&key, &bytes, None).unwrap();
        assert_eq!(contents.to_topic_entry(&standing, 0), bytes, "{key}");
        assert_eq!(ledger::Standing::parse_first_line(&key, &bytes).unwrap(), Some(standing), "{key}");
    }
    let closing = format!("0/{}", ledger::entry_name(3));
    assert_eq!(Entry::parse(&closing, &read(&closing)).unwrap().kind, Kind::Closed);
    assert!(ledger::TopicFile::parse("topic.json", &read("topic.json")).unwrap().began_in_topic_scope());

    let note = String::from_utf8(read("commit-metadata.txt")).unwrap();
    let (own, id) =
        (ledger::LedgerId::of(&World::unstarted(json!({}), 0).sink.spec.s3), TopicId("bYsMuzM5QO6ng7M_DPQf5Q".into()));
    let authors = [own.in_topic_scope(), own].map(|ledger| ledger::Author::of(&note, &ledger, [&id; 2]));
    assert_eq!(authors, [ledger::Author::Sink(2), ledger::Author::OtherScope]);
}
