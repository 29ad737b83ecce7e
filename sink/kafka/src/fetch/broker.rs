//! The task that fetches from one broker. It fails alone: the other brokers' partitions go on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use s3sink_api::spec::Isolation;
use s3sink_engine::limits::{Indivisible, MIB};
use tokio::sync::OwnedSemaphorePermit;

use super::session::{Asked, Session, TOPIC_IDS_SINCE};
use super::streams::Wanted;
use super::{Shared, leaders};
use crate::wire::{OUTLINE_BYTES, Wire, WireError};

/// The first with transactions, of Kafka 0.11.
const OLDEST_VERSION: i16 = 4;
/// A connection with nothing to fetch is closed after this.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
const EMPTY_PAUSE: Duration = Duration::from_millis(50);
/// A producer's batches are mostly smaller, and a broker leaves out one that does not fit.
const LEAST_PARTITION_BYTES: usize = MIB;

struct Fetcher {
    id: i32,
    shared: Arc<Shared>,
    wire: Option<Wire>,
    session: Session,
    /// When the present attempt began to wait for the broker.
    attempted_at: Instant,
}

pub async fn fetch_from(id: i32, shared: Arc<Shared>) {
    let mut fetcher = Fetcher { id, shared, wire: None, session: Session::default(), attempted_at: Instant::now() };
    loop {
        fetcher.wait_for_work().await;
        let address = fetcher.shared.streams.lock().broker(id).address.clone();
        if let Err(error) = fetcher.fetch(&address).await {
            tracing::debug!(broker = id, address, ?error, "a fetch failed");
            fetcher.session.reset();
            let fault = error.fault(&format!("the broker {id} at {address}"));
            let pause = fetcher.shared.streams.lock().on_broker_failed(id, fetcher.attempted_at, fault);
            fetcher.shared.wants_leaders.notify_one();
            tokio::time::sleep(pause).await;
        }
    }
}

impl Fetcher {
    async fn wait_for_work(&mut self) {
        loop {
            let (has_work, paused_until) = {
                let mut streams = self.shared.streams.lock();
                if streams.has_work_for(self.id) {
                    return;
                }
                let Wanted { partitions, paused_until, .. } = streams.wanted(self.id);
                if !partitions.is_empty() {
                    return;
                }
                let broker = streams.broker(self.id);
                (broker.is_busy, broker.trouble) = (false, None);
                (broker.has_work.clone(), paused_until)
            };
            let until = paused_until.unwrap_or_else(|| Instant::now() + IDLE_LIMIT);
            if tokio::time::timeout_at(until.into(), has_work.notified()).await.is_err() && paused_until.is_none() {
                self.wire = None;
            }
        }
    }

    async fn fetch(&mut self, address: &str) -> Result<(), WireError> {
        let shared = self.shared.clone();
        let connection = &shared.dialer.connection;
        let busy_brokers = shared.streams.lock().busy_brokers();
        let most_bytes = connection.property("fetch.max.bytes").unwrap_or(usize::MAX);
        let fetch_bytes = shared.room.fetch_bytes(busy_brokers).min(most_bytes);
        // The room is not held while the broker waits for records, or a quiet broker would keep a busy one waiting.
        drop(shared.room.take(fetch_bytes).await);

        self.attempted_at = Instant::now();
        let mut wire = match self.wire.take().filter(|wire| wire.address == address && !wire.is_due_for_renewal()) {
            Some(wire) => wire,
            None => shared.dialer.dial(address).await?,
        };
        let Wanted { isolation, partitions, behind, paused_until, may_redirect } =
            shared.streams.lock().wanted(self.id);
        if partitions.is_empty() {
            self.wire = Some(wire);
            return Ok(());
        }
        let has_ids = partitions.iter().all(|(_, ask)| !ask.topic_id.is_nil());
        let version = wire.version::<FetchRequest>(OLDEST_VERSION..=TOPIC_IDS_SINCE - i16::from(!has_ids))?;
        let share_bytes = (fetch_bytes / behind.max(1)).max(LEAST_PARTITION_BYTES);
        let partition_bytes = connection.property("max.partition.fetch.bytes").unwrap_or(usize::MAX).min(share_bytes);
        let wait = paused_until.map_or(Duration::MAX, |until| until - Instant::now()).min(connection.fetch_wait());
        // A fetch that can never reach its minimum always waits.
        let least_bytes = connection.property("fetch.min.bytes").unwrap_or(1).min(fetch_bytes / 2).max(1);
        let mut request = self.session.request(version, isolation, partitions, partition_bytes as i32);
        (request.min_bytes, request.max_bytes) = (least_bytes as i32, fetch_bytes as i32);
        request.max_wait_ms = wait.as_millis() as i32;
        let rack = connection.spec.config.get("client.rack").filter(|_| may_redirect);
        request.rack_id = rack.cloned().unwrap_or_default().into();

        let sent_at = Instant::now();
        let length = wire.send(version, &request, wait).await;
        // The time that the broker was allowed to wait is no part of a failure.
        self.attempted_at = Instant::now().min(sent_at + wait);
        let length = length?;
        if length > Indivisible::ProducerBatch.most_bytes(shared.memory_bytes) + 2 * OUTLINE_BYTES {
            self.refuse(wire.receive_outline::<FetchRequest>(version, length).await?);
            self.wire = Some(wire);
            return Ok(());
        }
        let room = Arc::new(shared.room.take(length).await);
        self.attempted_at = Instant::now();
        let response = wire.receive::<FetchRequest>(version, length).await?;
        connection.stats.note_fetch(self.id);
        let throttle = Duration::from_millis(response.throttle_time_ms.clamp(0, 300_000) as u64);
        let has_records = self.apply(response, isolation, &room)?;
        drop(room);

        // A throttled connection is not read meanwhile. And a broker answers at once for an offset in an open transaction.
        let is_early = !has_records && sent_at.elapsed() < wait / 2;
        let pause = if is_early { throttle.max(EMPTY_PAUSE) } else { throttle };
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        // A follower is not asked: it may not know that it has fallen out of sync.
        if !connection.spec.config.contains_key("client.rack") && !wire.is_due_for_renewal() && self.claims_look() {
            self.attempted_at = Instant::now();
            leaders::look(&mut wire, &shared).await?;
        }
        self.wire = Some(wire);
        Ok(())
    }

    fn claims_look(&self) -> bool {
        let mut streams = self.shared.streams.lock();
        let is_due = streams.looked_at.elapsed() >= leaders::LOOK_EVERY;
        if is_due {
            streams.looked_at = Instant::now();
        }
        is_due
    }

    /// For a response that is too large to hold, which only one batch can make it. The other partitions are asked again.
    fn refuse(&mut self, outline: FetchResponse) {
        let sizes = self
            .session
            .answers(outline)
            .into_iter()
            .map(|(place, data)| (data.records.map_or(0, |it| it.len()), place));
        if let Some((bytes, place)) = sizes.max() {
            let Asked { partition, ask, .. } = &self.session.asked[place];
            self.shared.streams.lock().on_too_large(self.id, partition, *ask, bytes);
        }
        self.session.reset();
    }

    /// Returns whether it had records.
    fn apply(
        &mut self,
        response: FetchResponse,
        isolation: Isolation,
        room: &Arc<OwnedSemaphorePermit>,
    ) -> Result<bool, WireError> {
        match ResponseError::try_from_code(response.error_code) {
            None => {}
            // A broker evicts sessions as a matter of course. If a new one fails too, that is reported.
            Some(_) if self.session.is_open() => {
                self.session.reset();
                return Ok(false);
            }
            Some(error) => return Err(WireError::Protocol(format!("it answers a fetch with {error}"))),
        }
        let (session, mut streams) = (&mut self.session, self.shared.streams.lock());
        let (mut has_records, mut has_errors, mut is_first) = (false, false, true);
        // A response that is throttled leaves out every partition, whatever its log holds.
        let is_withheld = response.throttle_time_ms > 0 && response.responses.is_empty();
        let session_id = response.session_id;
        for (place, data) in session.answers(response) {
            let Asked { partition, ask, end, is_new } = &mut session.asked[place];
            let is_committed = isolation == Isolation::ReadCommitted && data.last_stable_offset >= 0;
            (*end, *is_new) = (Some(if is_committed { data.last_stable_offset } else { data.high_watermark }), false);
            let has_bytes = data.records.as_ref().is_some_and(|bytes| !bytes.is_empty());
            has_errors |= data.error_code != 0;
            streams.on_fetched(self.id, partition, *ask, Some((data, room)), *end);
            if has_bytes && streams.has_advanced(partition, *ask) {
                has_records = true;
            } else if has_bytes && is_first {
                // The first partition that gets any bytes is owed a whole batch.
                streams.on_passed_over(self.id, partition, *ask);
            }
            is_first &= !has_bytes;
        }
        for Asked { partition, ask, end, is_new } in session.asked.iter_mut().filter(|_| !is_withheld) {
            if std::mem::take(is_new) {
                streams.on_fetched(self.id, partition, *ask, None, *end);
            }
            if is_first && *end > Some(ask.offset) {
                streams.on_passed_over(self.id, partition, *ask);
            }
        }
        session.advance(session_id);
        let broker = streams.broker(self.id);
        (broker.is_busy, broker.trouble) = (has_records, None);
        if has_errors {
            self.shared.wants_leaders.notify_one();
        }
        Ok(has_records)
    }
}
