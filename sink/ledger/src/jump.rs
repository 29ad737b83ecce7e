//! Jumps as an entry stores them, for `#[serde(with)]`. They only inform, so what a newer release adds is ignored.

use jiff::Timestamp;
use s3sink_api::report as api;
use serde::{Deserialize, Deserializer, Serializer};

use crate::mirror::{Mirror, mirror};

pub(crate) fn serialize<S: Serializer>(jumps: &[api::Jump], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(jumps.iter().cloned().map(Jump::from_api))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<api::Jump>, D::Error> {
    Vec::<Jump>::deserialize(deserializer).map(Mirror::into_api)
}

mirror! {
    #[derive(Default)]
    #[serde(default, rename_all = "camelCase")]
    struct Jump { topic: String, partition: i32, reason: JumpReason, from: i64, to: i64, at: Timestamp }

    #[derive(Default)]
    enum JumpReason {
        FirstRecord,
        Latest,
        Timestamp,
        TopicRecreated,
        GroupOffset,
        UnknownLedger,
        OffsetMoved,
        OffsetLoss,
        Shortfall,
        TopicDeleted,
        ResetIgnored,
        #[default]
        #[serde(other)]
        Other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::mirror::variations;

    const STORED: &str =
        r#"[{"topic":"orders","partition":3,"reason":"Latest","from":5,"to":9,"at":"2026-01-01T00:00:00.25Z"}]"#;
    const REASONS: &str = "FirstRecord Latest Timestamp TopicRecreated GroupOffset UnknownLedger OffsetMoved OffsetLoss \
                           Shortfall TopicDeleted ResetIgnored Other";

    fn read(text: &str) -> Result<Vec<api::Jump>, String> {
        deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| error.to_string())
    }

    fn written(jumps: &[api::Jump]) -> String {
        serialize(jumps, serde_json::value::Serializer).unwrap().to_string()
    }

    #[test]
    fn every_member_and_reason_keeps_its_stored_name() {
        for text in REASONS.split(' ').map(|reason| STORED.replace("Latest", reason)) {
            assert_eq!(written(&read(&text).unwrap()), text);
        }
    }

    /// Holds for as long as the API renames nothing. When it does, the stored form is the one to keep.
    #[test]
    fn a_jump_is_read_refused_and_written_as_the_api_does_it() {
        let reasons: Vec<&str> = REASONS.split(' ').collect();
        for text in variations(&STORED.parse().unwrap(), &reasons).iter().map(Value::to_string) {
            assert_eq!(read(&text), serde_json::from_str(&text).map_err(|error| error.to_string()), "{text}");
            if let Ok(jumps) = read(&text) {
                assert_eq!(written(&jumps), serde_json::to_string(&jumps).unwrap());
            }
        }
    }
}
