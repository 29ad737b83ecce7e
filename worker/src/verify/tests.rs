//! Sound and damaged ledgers of a topic, judged with no Kafka and no store.

use std::collections::BTreeMap;
use std::sync::Arc;

use s3sink_api::S3Sink;
use s3sink_engine::{Found, LogState};
use s3sink_ledger::{CommitNote, Declaration, LedgerId, LedgerName, Offset, TopicId};
use serde_json::{Value, json};

use super::batches::Checked;
use super::beginnings::Beginnings;
use super::chain::Chain;
use super::ledgers::Ledger;
use super::tally::Tally;

/// A ledger of two partitions, and what surrounds it.
#[derive(Default)]
struct Case {
    entries: Vec<Value>,
    missing_objects: Vec<&'static str>,
    first_unpruned: u64,
    /// The entry that each partition's commit names.
    commits: BTreeMap<i32, u64>,
    /// The last position of each partition's own ledger.
    own_ledgers: BTreeMap<i32, Value>,
}

impl Case {
    /// Entries 0 and 1 begin the partitions. Entry 2 has both, entry 3 finishes it, and entry 4 is unfinished.
    fn sound() -> Self {
        let mut case = Self::default();
        case.declare(&[(0, "start", 0)], &[]).declare(&[(1, "start", 0)], &[]);
        case.declare(&[(0, "records", 10), (1, "records", 5)], &[2]);
        case.declare(&[(0, "records", 20)], &[3]).declare(&[(1, "records", 9)], &[3, 4]);
        case
    }

    /// Each range is its partition, kind and end. One of records gets the object `<entry>-<partition>`.
    fn declare(&mut self, ranges: &[(i32, &str, i64)], unfinished: &[u64]) -> &mut Self {
        let number = self.entries.len();
        let mut positions = self.entries.last().map_or(json!({}), |head| head["positions"].clone());
        let (mut declared, mut objects) = (Vec::new(), Vec::new());
        for &(partition, kind, end) in ranges {
            let position = &mut positions[partition.to_string()];
            let start = position["next"].as_i64().unwrap_or(end);
            *position = json!({"next": end, "entry": number, "kind": kind, "throughMs": number});
            declared.push(json!({"partition": partition, "kind": kind, "start": start, "end": end}));
            objects.extend((kind == "records").then(|| {
                json!({"key": format!("{number}-{partition}"), "folder": "", "schema": "", "partition": partition,
                       "firstOffset": start, "records": end - start})
            }));
        }
        self.entries.push(json!({
            "version": 2, "number": number, "token": "token", "groupId": "group", "unfinished": unfinished,
            "positions": positions, "clockMs": 0, "ranges": declared, "objects": objects,
        }));
        self
    }

    fn judge(&self) -> Tally {
        let kafka = json!({"bootstrapServers": ["kafka:9092"], "topics": ["a"], "groupId": "group"});
        let sink = S3Sink::new("a", serde_json::from_value(json!({"kafka": kafka, "s3": {"bucket": "lake"}})).unwrap());
        let (name, topic_id) = (LedgerName { topic: "a".into(), partition: None }, TopicId("id".into()));
        let ledger = Ledger { state_prefix: "state".into(), name, topic_id: topic_id.clone() };
        let log = |index| {
            let ledger = Some(LedgerId::of(&sink.spec.s3).in_topic_scope());
            let note =
                self.commits.get(&index).map(|&number| CommitNote { topic_id: topic_id.clone(), ledger, number });
            let committed = note.map(|note| (Offset::ZERO, note.to_string()));
            (index, LogState { topic_id: topic_id.clone(), start: Offset::ZERO, end: Offset(100), committed })
        };
        let (logs, mut tally) = ([0, 1].map(log).into(), Tally::default());
        let own_ledgers = serde_json::from_value(json!(self.own_ledgers)).unwrap();
        let beginnings = Beginnings { own_ledgers, is_listed_whole: true, ..Beginnings::default() };
        let mut chain = Chain::new(&sink, &ledger, &logs, beginnings);
        chain.first_unpruned = Some(self.first_unpruned);
        for entry in &self.entries {
            let key = ledger.key(entry["number"].as_u64().unwrap());
            let entry = Arc::new(Declaration::parse(&key, entry.to_string().as_bytes(), None).unwrap());
            let find = |key: &str| match self.missing_objects.contains(&key) {
                true => Found::Nothing,
                false => Found::Object(Some("token".into())),
            };
            let found = entry.contents.objects.iter().map(|object| find(&object.key)).collect();
            chain.add(Checked { key, entry, found, rewritten: Default::default() }, &mut tally);
        }
        chain.finish(&mut tally);
        tally
    }

    /// Expects one finding for each of these texts, and no other.
    #[track_caller]
    fn assert_findings(&self, texts: &[&str]) -> Tally {
        let tally = self.judge();
        let findings: Vec<_> = tally.lines.iter().filter(|line| line.starts_with("FINDING")).collect();
        let are_these =
            findings.len() == texts.len() && findings.iter().zip(texts).all(|(line, text)| line.contains(text));
        assert!(are_these, "{:#?}", tally.lines);
        tally
    }
}

fn mentions(tally: &Tally, text: &str) -> usize {
    tally.lines.iter().filter(|line| line.contains(text)).count()
}

#[test]
fn a_sound_ledger_is_counted_and_each_beginning_is_told() {
    let tally = Case::sound().declare(&[], &[3, 4]).assert_findings(&[]);
    assert_eq!((tally.entries, tally.objects, tally.records), (6, 4, 29));
    assert_eq!((mentions(&tally, "began   a-0: at offset 0"), mentions(&tally, "began   a-1: at offset 0")), (1, 1));
}

#[test]
fn a_head_that_does_not_follow_from_the_entry_before_it_is_found() {
    let damages = [
        ("/ranges/0/start", json!(4), "ends at offset 5, but the next entry starts at 4"),
        ("/positions/0/next", json!(10), "moves its position from offset 20 to 10"),
        ("/positions/0/next", json!(21), "moves its position from offset 20 to 21"),
        ("/positions/0/entry", json!(2), "wrong about the entry that last moved it"),
        ("/positions/1/entry", json!(3), "wrong about the entry that last moved it"),
        ("/positions/0/kind", json!("logCut"), "wrong about the entry that last moved it"),
        ("/positions/0/throughMs", json!(2), "takes back the time"),
        ("/positions/0/throughMs", Value::Null, "takes back the time"),
        ("/positions", json!({"1": {"next": 9, "entry": 4, "throughMs": 4}}), "has lost its position"),
        ("/unfinished", json!([3]), "calls itself finished"),
        ("/unfinished", json!([2, 3, 4]), "calls entry 2 unfinished"),
        ("/groupId", json!("other"), "was written by the group \"other\""),
    ];
    for (pointer, value, finding) in damages {
        let mut case = Case::sound();
        *case.entries[4].pointer_mut(pointer).unwrap() = value;
        case.assert_findings(&[finding]);
    }
    Case::default().declare(&[(0, "release", 3)], &[]).assert_findings(&["does not say how it began"]);
}

#[test]
fn an_object_may_be_missing_until_its_entry_is_finished_or_committed() {
    let mut case = Case { missing_objects: vec!["3-0", "4-1"], commits: [(0, 2), (1, 2)].into(), ..Case::sound() };
    assert_eq!(mentions(&case.assert_findings(&[]), "are not published yet"), 2);
    case.commits.insert(1, 4);
    case.assert_findings(&["4-1 is missing, with 4 records"]);
    case.declare(&[], &[4]).assert_findings(&["3-0 is missing", "4-1 is missing"]);
    Case { missing_objects: vec!["2-1"], ..Case::sound() }.assert_findings(&["2-1 is missing"]);
}

#[test]
fn a_commit_that_the_ledger_does_not_explain_is_found() {
    Case { commits: [(0, 5)].into(), ..Case::sound() }.assert_findings(&["the ledger ends at entry 4"]);
    Case { commits: [(0, 4)].into(), ..Case::sound() }.assert_findings(&["entry 3 was the last to move it"]);
}

#[test]
fn a_shortfall_counts_once_however_late_and_often_it_is_noted() {
    let mut case = Case { missing_objects: vec!["5-0"], ..Case::sound() };
    case.declare(&[(0, "records", 30), (1, "records", 19)], &[5]).declare(&[], &[]);
    case.declare(&[(0, "shortfall", 30)], &[]).declare(&[(1, "shortfall", 19)], &[]);
    let shortfall = json!({"entry": 5, "objects": [{"object": 0, "records": 0}, {"object": 1, "records": 6}]});
    case.entries[7..].iter_mut().for_each(|entry| entry["shortfall"] = shortfall.clone());
    let tally = case.assert_findings(&[]);
    assert_eq!((tally.records, tally.passed_over), (35, 14));
    case.entries[8]["shortfall"]["objects"][1]["object"] = json!(2);
    case.assert_findings(&["an object that entry 5 does not declare"]);
}

#[test]
fn pruned_entries_are_told_from_missing_ones_and_a_kept_one_is_checked() {
    let mut case = Case { first_unpruned: 5, ..Case::sound() };
    case.declare(&[(1, "records", 12)], &[3, 5]).declare(&[(0, "release", 20)], &[5]);
    case.entries.retain(|entry| [0, 3, 5, 6].contains(&entry["number"].as_u64().unwrap()));
    let tally = case.assert_findings(&[]);
    assert_eq!((mentions(&tally, "were pruned"), tally.records), (2, 13));
    case.missing_objects.push("3-0");
    case.first_unpruned = 4;
    case.assert_findings(&["1 entries are missing, between entry 3 and entry 5", "3-0 is missing"]);
}

#[test]
fn a_partition_goes_on_exactly_where_its_own_ledger_was_closed() {
    let with_own = |next: i64, kind: &str| {
        let own_ledgers = [(0, json!({"next": next, "entry": 7, "kind": kind}))].into();
        let mut case = Case { own_ledgers, ..Case::default() };
        case.declare(&[(0, "takeover", 40)], &[]);
        case
    };
    assert_eq!(with_own(40, "closed").assert_findings(&[]).passed_over, 0);
    with_own(40, "release").assert_findings(&["its own is not closed"]);
    with_own(42, "closed").assert_findings(&["offsets 40 to 41 are in both"]);
    let mut case = with_own(30, "closed");
    case.assert_findings(&["ends at offset 30, but the topic's goes on from 40"]);
    case.entries[0]["ranges"][0] = json!({"partition": 0, "kind": "moved", "start": 30, "end": 40});
    case.entries[0]["positions"]["0"]["kind"] = json!("moved");
    assert_eq!(case.assert_findings(&[]).passed_over, 10);
}
