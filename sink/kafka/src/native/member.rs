//! Whether a consumer is in its group.

use rdkafka::ClientContext;
use rdkafka::bindings::{rd_kafka_mem_free, rd_kafka_memberid};
use rdkafka::client::Client;

use super::c_bytes;

/// It has one from its first request to join until its goodbye. Do not ask a consumer that is closing.
pub fn has_member_id<C: ClientContext>(client: &Client<C>) -> bool {
    // SAFETY: the client is alive, and the id is null or a C string that is ours to free.
    unsafe {
        let id = rd_kafka_memberid(client.native_ptr());
        let has_one = !c_bytes(id).is_empty();
        rd_kafka_mem_free(client.native_ptr(), id.cast());
        has_one
    }
}
