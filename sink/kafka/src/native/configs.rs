//! Topic configurations.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;

use super::admin::{Outcome, call};
use super::{Owned, c_bytes, c_string, slice};

type Configs = BTreeMap<String, String>;

/// Gives each topic's name with its settings, inherited ones included.
pub fn topic_configs<C: ClientContext>(
    client: &Client<C>,
    topics: &[&str],
    timeout: Duration,
) -> Outcome<Vec<(String, Outcome<Configs>)>> {
    if topics.is_empty() {
        return Ok(Vec::new());
    }
    let names = topics.iter().map(|topic| c_string(topic)).collect::<Outcome<Vec<_>>>()?;
    // SAFETY: names and resources outlive the calls that copy them, and all that is read lives as long as `event`.
    unsafe {
        let resource = |name: &std::ffi::CString| {
            let resource = rd_kafka_ConfigResource_new(rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, name.as_ptr());
            Owned::new(resource, rd_kafka_ConfigResource_destroy).ok_or(RDKafkaErrorCode::InvalidArgument)
        };
        let resources = names.iter().map(resource).collect::<Outcome<Vec<_>>>()?;
        let mut pointers: Vec<_> = resources.iter().map(Owned::get).collect();
        let event = call(client, None, timeout, |options, queue| {
            rd_kafka_DescribeConfigs(client.native_ptr(), pointers.as_mut_ptr(), pointers.len(), options, queue);
        })?;
        let text = |pointer| String::from_utf8_lossy(c_bytes(pointer)).into_owned();
        let entry = |&entry: &*const rd_kafka_ConfigEntry_t| {
            (text(rd_kafka_ConfigEntry_name(entry)), text(rd_kafka_ConfigEntry_value(entry)))
        };
        let describe = |&resource: &*const rd_kafka_ConfigResource_t| {
            let mut count = 0;
            let entries = rd_kafka_ConfigResource_configs(resource, &mut count);
            let configs = match rd_kafka_ConfigResource_error(resource).into() {
                RDKafkaErrorCode::NoError => Ok(slice(entries, count).unwrap_or_default().iter().map(entry).collect()),
                code => Err(code),
            };
            (text(rd_kafka_ConfigResource_name(resource)), configs)
        };
        let mut count = 0;
        let list =
            rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(event.get()), &mut count);
        Ok(slice(list, count).unwrap_or_default().iter().map(describe).collect())
    }
}
