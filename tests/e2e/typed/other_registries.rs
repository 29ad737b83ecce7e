//! Records from Apicurio's and Glue's own Java serializers, with the real Apicurio Registry and with moto's Glue.

use s3sink_tests::Worker;

use super::*;

fn arrive_equal(serializers: &str, registry: &Value) {
    let topics = ["Avro", "Protobuf", "JsonSchema"].map(|format| (format, Topic::create(serializers, 1)));
    let mut arguments = vec![serializers, registry["url"].as_str().unwrap()];
    arguments.extend(topics.iter().map(|(_, topic)| topic.name.as_str()));
    let sent: Vec<Value> = serde_json::from_str(&python("produce_java.py", &arguments)).unwrap();
    for (format, topic) in &topics {
        let input = json!({"value": {"format": format}, "schemaRegistry": registry});
        let sink = sink(topic, json!({"input": input, "flush": {"records": sent.len()}}));
        let _worker = Worker::start(&sink);
        wait_stored(&sink, topic);
        let bytes: Vec<u8> = sink.objects(topic).iter().flat_map(|object| sink.bucket.get(&object.key)).collect();
        let stored: Vec<Value> = serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect();
        assert_eq!(stored, sent, "{format} from {serializers}");
    }
}

#[test]
fn records_from_both_versions_of_apicurios_serializers_arrive_equal() {
    let registry = Registry::other("Apicurio");
    for version in [3, 2] {
        let url = format!("{}/apis/registry/v{version}", registry.url);
        arrive_equal(&format!("apicurio{version}"), &json!({"type": "Apicurio", "url": url}));
    }
}

#[test]
fn records_from_glues_serializers_arrive_equal() {
    let registry = Registry::other("Glue");
    arrive_equal("glue", &json!({"type": "Glue", "url": registry.url, "glue": {"region": "us-east-1"}}));
}
