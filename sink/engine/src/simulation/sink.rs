//! One `S3Sink`: its consumer group, and the spec that each of its workers starts with.

use std::collections::BTreeMap;

use fastrand::Rng;
use s3sink_api::S3Sink;
use s3sink_api::spec::{OnBadRecord, OnOffsetLoss, OnTombstone, Scope, StartFrom};
use s3sink_ledger::PartitionId;
use serde_json::{Value, json};

use super::kafka::Kafka;
use super::plan::{Markers, Plan, one_in, pick};

/// The wall clock when a run begins.
pub const FIRST_WALL_MS: i64 = 1_700_000_000_000;
/// `kafka.start.at`.
pub const START_AT_MS: i64 = FIRST_WALL_MS - 500_000;

pub struct Sink {
    pub group: &'static str,
    pub adopts: Option<&'static str>,
    pub start: StartFrom,
    /// How many of the cluster's names it selects. The last is left for a later edit.
    pub topics: usize,
    pub policies: Policies,
    pub is_deleted: bool,
    /// When a worker first said that it was ready.
    pub first_start: Option<Moment>,
    pub offsets: BTreeMap<PartitionId, GroupOffset>,
    /// The life of the worker to which the group has given each partition.
    pub owners: BTreeMap<PartitionId, u64>,
}

#[derive(Clone, Debug)]
pub struct Policies {
    pub on_bad_record: OnBadRecord,
    pub on_tombstone: OnTombstone,
    pub on_offset_loss: OnOffsetLoss,
    pub skip: Vec<(PartitionId, i64)>,
}

#[derive(Clone, Copy)]
pub struct Moment {
    /// How many had been produced.
    pub records: usize,
    /// The latest that the wall clock had shown.
    pub wall_ms: i64,
}

#[derive(Clone, Debug)]
pub struct GroupOffset {
    pub offset: i64,
    pub metadata: String,
    /// The log and the index of the entry among the log's, if a worker committed it.
    pub settles: Option<(usize, usize)>,
}

impl Sink {
    pub fn new(group: &'static str, plan: &Plan) -> Self {
        let stops = plan.stops_at_records;
        Self {
            group,
            adopts: None,
            start: plan.start,
            topics: plan.topics,
            policies: Policies {
                on_bad_record: if stops { OnBadRecord::Stop } else { OnBadRecord::DeadLetter },
                on_tombstone: if stops { OnTombstone::Stop } else { OnTombstone::Skip },
                on_offset_loss: if plan.continues_after_loss { OnOffsetLoss::Continue } else { OnOffsetLoss::Stop },
                skip: Vec::new(),
            },
            is_deleted: false,
            first_start: None,
            offsets: BTreeMap::new(),
            owners: BTreeMap::new(),
        }
    }

    pub fn logs<'a>(&self, kafka: &'a Kafka) -> impl Iterator<Item = usize> + use<'a> {
        let topics = if self.is_deleted { 0 } else { self.topics };
        kafka.topics[..topics].iter().flat_map(|topic| topic.logs.iter().copied())
    }

    pub fn has_offsets(&self, kafka: &Kafka) -> bool {
        self.logs(kafka).any(|log| self.offsets.contains_key(&kafka.logs[log].partition))
    }

    /// Every start has a new layout and new triggers, as after an edit.
    pub fn draw_spec(&self, plan: &Plan, scope: Scope, random: &mut Rng) -> S3Sink {
        let Policies { mut on_bad_record, on_tombstone, on_offset_loss, ref skip } = self.policies;
        if on_bad_record == OnBadRecord::DeadLetter && one_in(random, 12) {
            on_bad_record = OnBadRecord::Skip;
        }
        let skip = skip.iter().map(|(id, offset)| json!({"topic": id.topic, "partition": id.index, "offset": offset}));
        let at = (self.start == StartFrom::Timestamp).then(|| jiff::Timestamp::from_millisecond(START_AT_MS).unwrap());
        let mut kafka = json!({
            "bootstrapServers": ["kafka:9092"],
            "groupId": self.group,
            "start": {"from": self.start, "at": at},
            "isolation": if one_in(random, 12) { "ReadUncommitted" } else { "ReadCommitted" },
        });
        match plan.selects_by_pattern {
            true => kafka["topicPattern"] = format!("t[0-{}]", self.topics - 1).into(),
            false => kafka["topics"] = (0..self.topics).map(|index| format!("t{index}")).collect(),
        }
        let mut input = json!({"key": {"format": "String"}});
        if plan.has_schemas {
            input["value"] = json!({"format": "JsonSchema"});
            input["schemaRegistry"] = json!({"url": "http://registry"});
        }
        let mut sink = json!({
                    "apiVersion": "s3sink.io/v1alpha1",
                    "kind": "S3Sink",
                    "metadata": {"name": self.group},
                    "spec": {
                        "kafka": kafka,
                        "s3": {"bucket": "lake", "adopt": self.adopts},
                        "input": input,
                        "output": draw_output(plan, random),
                        "partitionBy": match plan.markers {
         Some(markers) => draw_marked_folders(markers, random),
         None => draw_folders(random),
        },
                        "flush": {
                            "records": pick(random, &[3, 20, 100, 1_000_000]),
                            "objectSize": pick(random, &["2Ki", "128Mi"]),
                            "interval": pick(random, &["1s", "10s", "10s", "10m"]),
                            "recordTimeSpan": pick(random, &[None, None, None, Some("1h")]),
                        },
                        "errors": {
                            "onBadRecord": on_bad_record,
                            "onTombstone": on_tombstone,
                            "onOffsetLoss": on_offset_loss,
                            "skip": skip.collect::<Vec<_>>(),
                            "deadLetterTopic": plan.forwards.then_some("dead"),
                        },
                    },
                });
        if plan.has_transforms {
            sink["spec"]["transforms"] = draw_transforms(random);
            sink["spec"]["errors"]["deadLetters"] = json!({"payload": "Keep"});
        }
        if scope == Scope::Topic {
            let spec = &mut sink["spec"];
            spec["flush"]["scope"] = json!(scope);
            spec["s3"]["stateRetention"] = json!("7d");
            spec["markers"] = json!(plan.markers.map(|it| json!({"grace": format!("{}s", it.grace_ms / 1_000)})));
        }
        serde_json::from_value(sink).unwrap()
    }
}

fn draw_output(plan: &Plan, random: &mut Rng) -> Value {
    let column = |name, column_type| json!({"name": name, "type": column_type});
    // Compressors take most of a run's time, and tell the engine little.
    let mut output = match random.u8(..16) {
        0 => json!({"compression": "Gzip"}),
        1 => json!({"compression": "Zstd"}),
        // This keeps the schemas apart, each in objects of its own.
        2..=7 if plan.has_schemas => json!({"format": "Parquet"}),
        2 | 3 => {
            let columns = [column("id", "bigint"), column("tenant", "bigint"), column("pad", "string")];
            json!({"format": "Parquet", "columns": columns})
        }
        _ => json!({}),
    };
    if plan.has_side_files && !one_in(random, 4) {
        output["sideFiles"] = json!({"keys": "Json", "headers": random.bool().then_some("Json")});
    }
    output
}

/// The audit knows what these do: the filter leaves out tenant 1, and the others only replace `pad`.
fn draw_transforms(random: &mut Rng) -> Value {
    let filter = random.bool().then(|| json!({"filter": {"drop": {"path": "tenant", "equals": 1}}}));
    let edits = [
        json!({"rename": {"from": "pad", "to": "inner.text"}}),
        json!({"add": {"name": "offset", "from": "Offset"}}),
        json!({"mask": {"path": "inner.text", "with": "masked"}}),
        json!({"flatten": {}}),
        json!({"rename": {"from": "inner_text", "to": "pad"}}),
        json!({"drop": ["offset"]}),
    ];
    let count = if random.bool() { edits.len() } else { 0 };
    edits.into_iter().take(count).chain(filter).collect()
}

fn draw_marked_folders(markers: Markers, random: &mut Rng) -> Value {
    let time = json!({"time": {
        "pattern": "'at'=yyyy-MM-dd-HH-mm",
        "duration": format!("{}m", markers.period_ms / 60_000),
        "source": if markers.goes_by_wall_clock { "Wallclock" } else { "Record" },
    }});
    let other = pick(random, &[json!({"field": {"path": "tenant"}}), json!({"kafkaPartition": {}})]);
    match markers.is_time_first {
        true if random.bool() => json!([time]),
        true => json!([time, other]),
        false => json!([other, time]),
    }
}

fn draw_folders(random: &mut Rng) -> Value {
    let tenant = json!({"field": {"path": "tenant"}});
    let minute = json!({"time": {"pattern": "HH-mm", "source": "Wallclock"}});
    match random.u8(..5) {
        0 => json!([{"kafkaPartition": {}}]),
        1 => json!([tenant]),
        2 => json!([tenant, minute]),
        3 => json!([minute]),
        _ => json!([{"time": {"pattern": "dd-HH"}}]),
    }
}
