//! Asks Kafka who leads each partition, and runs a task for each broker.
//!
//! While all is well, the brokers' tasks ask between their fetches. This task asks when something has changed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::streams::Trouble;
use super::{Shared, broker};
use crate::wire::{self, Wire, WireError};

pub const LOOK_EVERY: Duration = Duration::from_secs(5);
/// So that a broker that is silent does not hold up the question for long.
const LOOK_LIMIT: Duration = Duration::from_secs(10);
const LEAST_PAUSE: Duration = Duration::from_millis(100);
const TROUBLED_PAUSE: Duration = Duration::from_secs(1);

pub async fn follow(shared: Arc<Shared>) {
    let (mut tasks, mut running) = (JoinSet::new(), BTreeSet::new());
    let (mut kept, mut turn, mut turned_at) = (None, 0, Instant::now());
    loop {
        let is_troubled = shared.streams.lock().is_troubled();
        let is_asked = tokio::select! {
            () = shared.wants_leaders.notified() => true,
            () = tokio::time::sleep(if is_troubled { TROUBLED_PAUSE } else { LOOK_EVERY }) => false,
            Some(Err(error)) = tasks.join_next() => std::panic::resume_unwind(error.into_panic()),
        };
        if turned_at.elapsed() >= TROUBLED_PAUSE {
            // Another broker is asked next, since this one may be cut off from the cluster and know no better.
            kept = None;
        }
        let (is_due, mut addresses) = {
            let streams = shared.streams.lock();
            let is_due = is_asked || streams.is_troubled() || streams.looked_at.elapsed() >= 2 * LOOK_EVERY;
            let healthy = streams.brokers.values().filter(|broker| broker.trouble.is_none());
            (
                is_due && !streams.topic_names().is_empty(),
                healthy.map(|broker| broker.address.clone()).collect::<Vec<_>>(),
            )
        };
        if is_due {
            addresses.extend(shared.dialer.connection.spec.bootstrap_servers.iter().cloned());
            if kept.is_none() {
                (turn, turned_at) = (turn + 1, Instant::now());
            }
            let address = kept.as_ref().map_or(&addresses[turn % addresses.len()], |wire: &Wire| &wire.address).clone();
            let attempted_at = Instant::now();
            if let Err(error) = wire::within(LOOK_LIMIT, look_at(&address, &mut kept, &shared)).await {
                tracing::debug!(address, ?error, "asking for the leaders failed");
                Trouble::note(
                    &mut shared.streams.lock().trouble,
                    attempted_at,
                    error.fault(&format!("the broker at {address}")),
                );
            }
        }
        let known: Vec<_> = shared.streams.lock().brokers.keys().copied().collect();
        for id in known.into_iter().filter(|&id| running.insert(id)) {
            tasks.spawn(broker::fetch_from(id, shared.clone()));
        }
        tokio::time::sleep(LEAST_PAUSE).await;
    }
}

async fn look_at(address: &str, kept: &mut Option<Wire>, shared: &Shared) -> Result<(), WireError> {
    let mut wire = match kept.take().filter(|wire| !wire.is_due_for_renewal()) {
        Some(wire) => wire,
        None => shared.dialer.dial(address).await?,
    };
    look(&mut wire, shared).await?;
    *kept = Some(wire);
    Ok(())
}

pub async fn look(wire: &mut Wire, shared: &Shared) -> Result<(), WireError> {
    let names = shared.streams.lock().topic_names();
    let metadata = wire.metadata(&names).await?;
    let mut streams = shared.streams.lock();
    let known = streams.brokers.len();
    streams.on_metadata(&metadata);
    if streams.brokers.len() > known {
        // The new brokers need tasks.
        shared.wants_leaders.notify_one();
    }
    Ok(())
}
