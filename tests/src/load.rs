//! A steady flow of events while something else happens.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use crate::{Events, Producer, Record, Topic};

const TICK: Duration = Duration::from_millis(100);

/// Sends events to every partition of `topic`, new ones too, for as long as `action` runs, through any outage.
/// When this returns, Kafka has them all.
pub fn under_load<T>(topic: &Topic, records_per_second: u32, action: impl FnOnce() -> T) -> T {
    under_load_of(Events::new(1), topic, records_per_second, action)
}

/// [`under_load`] with these records, which must not run out.
pub fn under_load_of<T>(
    mut events: impl Iterator<Item = Record> + Send,
    topic: &Topic,
    records_per_second: u32,
    action: impl FnOnce() -> T,
) -> T {
    std::thread::scope(|scope| {
        // Dropping the sender ends the flow, also when `action` panics.
        let (_running, ended) = channel::<()>();
        scope.spawn(move || {
            let (started, mut sent) = (Instant::now(), 0_i32);
            loop {
                // A producer refuses a partition that it has not heard of, so a grown topic gets a new one,
                // made only when the broker serves every partition.
                let partitions = topic.end_offsets().len() as i32;
                let producer = Producer::new(topic, &[("message.timeout.ms", "0"), ("linger.ms", "200")]);
                while topic.partitions() == partitions {
                    let due = (started.elapsed().as_secs_f64() * f64::from(records_per_second)) as i32;
                    for (number, event) in (sent..due).zip(&mut events) {
                        producer.send(event.partition(number % partitions));
                    }
                    sent = due;
                    if ended.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                        return producer.flush();
                    }
                }
                producer.flush();
            }
        });
        action()
    })
}
