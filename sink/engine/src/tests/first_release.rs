//! The ledger files of the first release.

use std::sync::Arc;

use s3sink_api::report::Reason;
use s3sink_format::NoRegistry;
use s3sink_format::record::{Chunk, Record};
use s3sink_ledger::{CommitNote, Entry, Offset, PartitionId, TopicFile, TopicId, entry_name};
use s3sink_testkit::fuzz;

use crate::Settings;
use crate::buffer::{Buffer, ReplayPlan, Run, Spool};
use crate::limits::{Limits, MIB};

/// What the first release wrote. These files never change: every later release must read them.
fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../tests/fixtures/ledger-v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn entry(number: u64) -> Entry {
    Entry::parse(&entry_name(number), &fixture(&entry_name(number))).unwrap()
}

/// Replays offsets 120 to 125 of `orders` under today's default spec, and gives each key and body.
fn replay(entry: Entry) -> Result<Vec<(String, String)>, String> {
    let sink = serde_json::json!({
        "apiVersion": "s3sink.io/v1alpha1", "kind": "S3Sink", "metadata": {"name": "orders"},
        "spec": {"kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["orders"]}, "s3": {"bucket": "lake"}},
    });
    let spool = Spool::new(Box::new(std::fs::File::open("/dev/null").unwrap()), 0, Spool::PAGE_BYTES);
    let limits = Limits::new(256 * MIB, 1, 5 * MIB);
    let settings =
        Settings::new(&serde_json::from_value(sink).unwrap(), limits, spool, NoRegistry, Default::default())?;
    let entry = s3sink_ledger::Declaration::of_partition(entry, 0);
    let config = settings.replay_config(entry.contents.parse_layout()?)?;

    let mut chunk = Chunk::default();
    for (offset, value) in (120..).zip([Some("1"), Some("2"), None, Some("4"), Some("5"), Some("6")]) {
        chunk.push(&Record { offset, value: value.map(str::as_bytes), ..Record::default() });
    }
    let (clock_ms, all) = (entry.contents.clock_ms, (0..entry.contents.objects.len()).collect::<Vec<_>>());
    let partition = PartitionId { topic: "orders".into(), index: 0 };
    let plan = ReplayPlan::new(Arc::new(entry), &all);
    let mut buffer = Buffer::new(config, (&partition).into(), "".into(), clock_ms, Some(plan));
    buffer
        .collect(vec![Run { partition: 0, chunks: [chunk].into(), from: Offset(120) }], 1)
        .map_err(|fault| fault.message)?;
    let uploads = buffer.uploads(true, usize::MAX, usize::MAX, 1).map_err(|fault| fault.message)?;
    Ok(uploads.into_iter().map(|upload| (upload.key, String::from_utf8_lossy(&upload.body.concat()).into())).collect())
}

#[test]
fn version_1_is_read_whole_and_written_the_same() {
    for number in 0..3 {
        assert_eq!(serde_json::to_vec(&entry(number)).unwrap(), fixture(&entry_name(number)).trim_ascii_end());
    }
    let id = TopicId("q1Sh-9_ISia_zwGINzRvyQ".into());
    let topic = TopicFile::parse("topic.json", &fixture("topic.json")).unwrap();
    assert_eq!(
        (topic.start_of(&id, 0), topic.start_of(&id, 2), topic.id_suffix(&id)),
        (Some(Offset(120)), None, String::new())
    );
    let other = TopicId("ZZZZZZZZzzzz".into());
    assert_eq!((topic.start_of(&other, 0), topic.id_suffix(&other)), (None, "-ZZZZZZZZ".to_owned()));

    let metadata = String::from_utf8(fixture("commit-metadata.txt")).unwrap();
    let note = CommitNote { topic_id: id, ledger: None, number: 2 };
    assert_eq!((CommitNote::parse(&metadata), note.to_string()), (Some(note), metadata));
}

#[test]
fn a_version_1_batch_is_finished_by_its_own_layout_clock_and_verdicts() {
    let objects = replay(entry(1)).unwrap();
    assert_eq!(objects[0], ("topics/orders/partition=0/14-22/orders+0+0000000120.json".into(), "1\n4\n5\n".into()));
    assert_eq!(objects[1].0, "topics/_errors/orders/orders+0+0000000121.json");
    assert!(objects[1].1.contains(r#""offset":121,"#) && objects[1].1.contains(r#""value":"Mg==""#), "{objects:?}");
}

#[test]
fn newer_entries_sort_first() {
    let names = [0, 1, 9, 10, 1 << 40].map(entry_name);
    assert!(names.is_sorted_by(|older, newer| older > newer), "{names:?}");
}

#[test]
fn an_entry_that_is_newer_misplaced_or_absurd_is_refused_with_its_key() {
    let text = String::from_utf8(fixture(&entry_name(1))).unwrap();
    for (from, to, words) in [
        ("\"version\":1", "\"version\":2", "format version 2"),
        ("\"number\":1", "\"number\":7", "entry 7"),
        ("\"end\":125", "\"end\":119", "contradict"),
        ("\"firstOffset\":120", "\"firstOffset\":125", "contradict"),
        ("\"records\",", "\"unheardOf\",", "unheardOf"),
    ] {
        let fault = Entry::parse(&entry_name(1), text.replace(from, to).as_bytes()).unwrap_err();
        assert_eq!(fault.reason, Reason::UnreadableLedger);
        assert!(fault.message.starts_with(&entry_name(1)) && fault.message.contains(words), "{fault}");
    }
}

#[test]
fn fuzzed_ledger_files_are_refused_or_used_without_a_panic() {
    let mut seeds: Vec<_> = [1, 1, 2].map(|number| fixture(&entry_name(number))).into();
    seeds.extend([fixture("topic.json"), fixture("commit-metadata.txt")]);
    let mut replayed = 0;
    fuzz::run(&seeds, |bytes| {
        if let Ok(entry) = Entry::parse(&entry_name(1), bytes) {
            let keys: Vec<_> = entry.objects.iter().map(|object| object.key.to_string()).collect();
            let objects = replay(entry).unwrap_or_default();
            assert!(objects.iter().all(|(key, _)| keys.contains(key)), "a replay wrote an undeclared key");
            replayed += 1;
        }
        if let Ok(file) = TopicFile::parse("topic.json", bytes) {
            assert!(file.start.values().all(|&offset| offset >= Offset(0)));
        }
        if let Some(note) = str::from_utf8(bytes).ok().and_then(CommitNote::parse) {
            assert_eq!(CommitNote::parse(&note.to_string()), Some(note));
        }
    });
    assert!(replayed > 100, "only {replayed} mutations were entries");
}
