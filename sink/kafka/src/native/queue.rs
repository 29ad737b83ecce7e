//! A queue of fetched messages that is read many at a time.
//!
//! Unlike `BaseConsumer::poll`, it says which partition reached its end or went out of range, and at what offset.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;
use s3sink_format::record::{HeaderList, Record};
use s3sink_ledger::Offset;

use super::{Owned, c_bytes, c_string, slice};

type Wake = Box<dyn Fn() + Send + Sync>;

/// Fields drop in order: the messages, the queue, the callback, and only then the client.
pub struct MessageQueue<C: ConsumerContext> {
    messages: Vec<Message>,
    queue: Owned<rd_kafka_queue_t>,
    _wake: Box<Wake>,
    consumer: Arc<BaseConsumer<C>>,
}

// SAFETY: librdkafka's queues and messages may be used and freed on any thread.
unsafe impl<C: ConsumerContext> Send for MessageQueue<C> {}

impl<C: ConsumerContext> MessageQueue<C> {
    /// `wake` is called on one of librdkafka's threads when the queue stops being empty. It must not call librdkafka.
    pub fn new(consumer: Arc<BaseConsumer<C>>, wake: Wake) -> Result<Self, RDKafkaErrorCode> {
        unsafe extern "C" fn on_message(_: *mut rd_kafka_t, wake: *mut c_void) {
            // SAFETY: it is the box below, which lives until the callback has been removed.
            unsafe { (*wake.cast::<Wake>())() }
        }
        let wake = Box::new(wake);
        // SAFETY: the queue is new, and `consumer` is kept for as long as it is.
        let queue = unsafe {
            let queue = Owned::new(rd_kafka_queue_new(consumer.client().native_ptr()), rd_kafka_queue_destroy);
            let queue = queue.ok_or(RDKafkaErrorCode::Fail)?;
            rd_kafka_queue_cb_event_enable(queue.get(), Some(on_message), ptr::from_ref(&*wake).cast_mut().cast());
            queue
        };
        Ok(Self { messages: Vec::new(), queue, _wake: wake, consumer })
    }

    /// Sends a partition's messages here. It holds until the partition is unassigned.
    pub fn attract(&mut self, topic: &str, partition: i32) -> Result<(), RDKafkaErrorCode> {
        let topic = c_string(topic)?;
        // SAFETY: the handle is new and is freed while the client lives; the forwarding outlasts it.
        unsafe {
            let source = rd_kafka_queue_get_partition(self.consumer.client().native_ptr(), topic.as_ptr(), partition);
            let source = Owned::new(source, rd_kafka_queue_destroy).ok_or(RDKafkaErrorCode::UnknownPartition)?;
            rd_kafka_queue_forward(source.get(), self.queue.get());
        }
        Ok(())
    }

    /// Hands up to `most` waiting messages to `read`, and frees them.
    pub fn take<T>(&mut self, most: usize, read: impl FnOnce(&[Message]) -> T) -> T {
        self.messages.clear();
        self.messages.reserve(most);
        // SAFETY: there is room for `most` pointers, `Message` is one pointer, and the first `count` are now ours.
        unsafe {
            let count = rd_kafka_consume_batch_queue(self.queue.get(), 0, self.messages.as_mut_ptr().cast(), most);
            self.messages.set_len(count.max(0) as usize);
        }
        let result = read(&self.messages);
        self.messages.clear();
        result
    }
}

impl<C: ConsumerContext> Drop for MessageQueue<C> {
    fn drop(&mut self) {
        // SAFETY: it takes the queue's lock, under which the callback runs, so none runs after it.
        unsafe { rd_kafka_queue_cb_event_enable(self.queue.get(), None, ptr::null_mut()) }
    }
}

/// A record, or a notice about a partition.
#[repr(transparent)]
pub struct Message(ptr::NonNull<rd_kafka_message_t>);

impl Message {
    #[inline]
    fn raw(&self) -> &rd_kafka_message_t {
        // SAFETY: the message is ours until it is dropped.
        unsafe { self.0.as_ref() }
    }

    pub fn topic(&self) -> Option<&str> {
        let topic = self.raw().rkt;
        // SAFETY: the message holds a reference to its topic, and so to the name.
        (!topic.is_null()).then(|| str::from_utf8(unsafe { c_bytes(rd_kafka_topic_name(topic)) }).ok()).flatten()
    }

    pub fn partition(&self) -> i32 {
        self.raw().partition
    }

    pub fn offset(&self) -> Offset {
        Offset(self.raw().offset)
    }

    #[inline]
    pub fn is_record(&self) -> bool {
        self.raw().err == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
    }

    /// For a notice: its code and text.
    pub fn notice(&self) -> (RDKafkaErrorCode, String) {
        // SAFETY: the text lives as long as the message.
        let text = unsafe { c_bytes(rd_kafka_message_errstr(self.raw())) };
        (self.raw().err.into(), String::from_utf8_lossy(text).into_owned())
    }

    /// Without its headers.
    #[inline]
    pub fn record(&self) -> Record<'_> {
        let raw = self.raw();
        // SAFETY: key and payload are null or have these lengths, and live as long as the message.
        unsafe {
            Record {
                offset: raw.offset,
                timestamp_ms: Some(rd_kafka_message_timestamp(raw, ptr::null_mut())).filter(|&ms| ms != -1),
                key: slice(raw.key.cast_const().cast(), raw.key_len),
                value: slice(raw.payload.cast_const().cast(), raw.len),
                ..Record::default()
            }
        }
    }

    /// Returns whether librdkafka could read them, which it cannot if there are over 100,000.
    pub fn copy_headers(&self, list: &mut HeaderList) -> bool {
        const OK: rd_kafka_resp_err_t = rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
        let mut headers = ptr::null_mut();
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the headers belong to the message, and each is read only after librdkafka has said that it exists.
        unsafe {
            let code = rd_kafka_message_headers(self.0.as_ptr(), &mut headers);
            if code != OK {
                return code == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__NOENT;
            }
            let mut index = 0;
            while rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut length) == OK {
                list.push(c_bytes(name), slice(value.cast(), length));
                index += 1;
            }
        }
        true
    }
}

impl Drop for Message {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the message is ours, and its queue keeps the client alive.
        unsafe { rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
