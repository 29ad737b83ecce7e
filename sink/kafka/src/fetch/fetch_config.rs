//! A reader's settings, which keep what the Kafka client prefetches inside its share of the memory.

use rdkafka::ClientConfig;
use s3sink_api::spec::Isolation;
use s3sink_engine::limits::MIB;

use crate::connect::Connection;

/// What one fetched byte may come to in memory: twenty-fold inflation, the client's 320 bytes a record, and slack.
const FETCH_GROWTH: usize = 48;
const QUEUED_MESSAGE_BYTES: usize = 320;

/// The client stops fetching once its queue holds this much.
pub fn queue_bytes(memory_bytes: usize) -> usize {
    (memory_bytes / 12).min(8 * MIB)
}

pub fn fetch_config(
    connection: &Connection,
    memory_bytes: usize,
    brokers: usize,
    isolation: Isolation,
) -> ClientConfig {
    let derived_bytes = (memory_bytes / (brokers * FETCH_GROWTH)).max(64 << 10);
    let fetch_bytes = connection.property("fetch.max.bytes").unwrap_or(usize::MAX).clamp(1_024, derived_bytes);
    let partition_bytes = connection.property("max.partition.fetch.bytes").unwrap_or(MIB).clamp(1, fetch_bytes);
    // A fetch that can never reach its minimum always waits.
    let min_bytes = connection.property("fetch.min.bytes").unwrap_or(1).clamp(1, fetch_bytes / 2);
    let wait_ms = connection.fetch_wait().as_millis() as usize;
    let queue_bytes = queue_bytes(memory_bytes);

    let mut config = connection.consumer_config();
    for (name, value) in [
        ("fetch.max.bytes", fetch_bytes),
        ("message.max.bytes", fetch_bytes),
        ("max.partition.fetch.bytes", partition_bytes),
        ("fetch.min.bytes", min_bytes),
        ("fetch.wait.max.ms", wait_ms),
        ("socket.timeout.ms", 30_000.max(wait_ms + 5_000).min(300_000)),
        ("queued.max.messages.kbytes", queue_bytes >> 10),
        ("queued.min.messages", queue_bytes / QUEUED_MESSAGE_BYTES),
        // The default, a second, would let the queue run dry after every fetch.
        ("fetch.queue.backoff.ms", 10),
    ] {
        config.set(name, value.to_string());
    }
    connection.stats.ask_for_statistics(&mut config);
    let level = if isolation == Isolation::ReadCommitted { "read_committed" } else { "read_uncommitted" };
    config.set("isolation.level", level).set("enable.partition.eof", "true").set("check.crcs", "true");
    if let Some(rack) = connection.spec.config.get("client.rack") {
        config.set("client.rack", rack);
    }
    config
}
