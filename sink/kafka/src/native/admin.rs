//! Group members, and what every admin call needs.

use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;

use super::{Owned, c_bytes, c_string, slice};

pub(super) type Outcome<T> = Result<T, RDKafkaErrorCode>;

/// The client id of each member of a group, if `broker` is its coordinator.
pub fn group_client_ids<C: ClientContext>(
    client: &Client<C>,
    broker: i32,
    group: &str,
    timeout: Duration,
) -> Outcome<Vec<String>> {
    let name = c_string(group)?;
    // SAFETY: the name outlives the call that copies it, and all that is read below lives as long as `event`.
    unsafe {
        let event = call(client, Some(broker), timeout, |options, queue| {
            rd_kafka_DescribeConsumerGroups(client.native_ptr(), &mut name.as_ptr(), 1, options, queue);
        })?;
        let mut count = 0;
        let result = rd_kafka_event_DescribeConsumerGroups_result(event.get());
        let list = rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
        let &group = slice(list, count).and_then(<[_]>::first).ok_or(RDKafkaErrorCode::Fail)?;
        match check(rd_kafka_ConsumerGroupDescription_error(group)) {
            Err(RDKafkaErrorCode::GroupIdNotFound) => return Ok(Vec::new()),
            outcome => outcome?,
        }
        let client_id = |index| {
            let member = rd_kafka_ConsumerGroupDescription_member(group, index);
            String::from_utf8_lossy(c_bytes(rd_kafka_MemberDescription_client_id(member))).into_owned()
        };
        Ok((0..rd_kafka_ConsumerGroupDescription_member_count(group)).map(client_id).collect())
    }
}

/// Makes one admin request and waits for its result, which must be dropped before the client.
pub(super) fn call<C: ClientContext>(
    client: &Client<C>,
    broker: Option<i32>,
    timeout: Duration,
    send: impl FnOnce(*const rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
) -> Outcome<Owned<rd_kafka_event_t>> {
    let timeout_ms = timeout.as_millis().min(3_600_000) as i32;
    // SAFETY: each object is new, and is freed by its own function while the client is borrowed.
    unsafe {
        let options = rd_kafka_AdminOptions_new(client.native_ptr(), rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned::new(options, rd_kafka_AdminOptions_destroy).ok_or(RDKafkaErrorCode::Fail)?;
        let mut text = [0; 128];
        rd_kafka_AdminOptions_set_request_timeout(options.get(), timeout_ms, text.as_mut_ptr(), text.len());
        if let Some(broker) = broker {
            rd_kafka_AdminOptions_set_broker(options.get(), broker, text.as_mut_ptr(), text.len());
        }
        let queue = rd_kafka_queue_new(client.native_ptr());
        let queue = Owned::new(queue, rd_kafka_queue_destroy).ok_or(RDKafkaErrorCode::Fail)?;
        send(options.get(), queue.get());
        let event = rd_kafka_queue_poll(queue.get(), timeout_ms + 5_000);
        let event = Owned::new(event, rd_kafka_event_destroy).ok_or(RDKafkaErrorCode::OperationTimedOut)?;
        match rd_kafka_event_error(event.get()).into() {
            RDKafkaErrorCode::NoError => Ok(event),
            code => Err(code),
        }
    }
}

/// # Safety
/// `error` is null or valid.
unsafe fn check(error: *const rd_kafka_error_t) -> Outcome<()> {
    // SAFETY: promised by the caller; librdkafka takes null for no error.
    match unsafe { rd_kafka_error_code(error) }.into() {
        RDKafkaErrorCode::NoError => Ok(()),
        code => Err(code),
    }
}
