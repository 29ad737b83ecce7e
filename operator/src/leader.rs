//! Leader election on a Lease.
//!
//! Every write carries the resourceVersion that was read, so of two candidates only one wins. Expiry is timed on the
//! observer's own monotonic clock, and the leader gives up well before any other may take over. No data rests on this:
//! the ledger keeps records exactly once whatever the operator does.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::settings::Settings;

const LEASE_SECONDS: i32 = 30;
const RENEW_DEADLINE: Duration = Duration::from_secs(20);
const RENEW_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
}

impl Election {
    pub fn new(client: Client, settings: &Settings) -> Self {
        let identity = settings.pod_name.clone().unwrap_or_else(|| format!("operator-{:016x}", fastrand::u64(..)));
        Self { leases: Api::default_namespaced(client), name: settings.lease.clone(), identity }
    }

    /// Returns once this operator holds the Lease, with the time at which it last knew that it would.
    pub async fn win(&self) -> Instant {
        info!(lease = self.name, identity = self.identity, "waiting for the Lease");
        let mut last_change = (None, Instant::now());
        loop {
            let asked = Instant::now();
            match timeout(REQUEST_TIMEOUT, self.try_to_take(&mut last_change)).await {
                Ok(Ok(true)) => return asked,
                Ok(Ok(false)) => {}
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
                Ok(Err(error)) => warn!(%error, "cannot take the Lease"),
                Err(_) => warn!("cannot take the Lease: the API server does not answer"),
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn hold(&self, won: Instant) {
        let mut deadline = won + RENEW_DEADLINE;
        let mut pause = RENEW_INTERVAL;
        loop {
            let attempt = async {
                sleep(pause).await;
                let asked = Instant::now();
                (asked, timeout(REQUEST_TIMEOUT, self.update_if_held(Some(&self.identity))).await)
            };
            match timeout_at(deadline, attempt).await {
                Ok((asked, Ok(Ok(true)))) => (deadline, pause) = (asked + RENEW_DEADLINE, RENEW_INTERVAL),
                Ok((_, Ok(Ok(false)))) | Err(_) => return,
                Ok((_, failure)) => {
                    warn!(?failure, "cannot renew the Lease");
                    pause = RETRY_INTERVAL;
                }
            }
        }
    }

    /// Frees the Lease if this operator holds it. If that fails, it expires.
    pub async fn resign(&self) {
        let _ = timeout(REQUEST_TIMEOUT, self.update_if_held(None)).await;
    }

    /// `last_change` is the Lease's last seen resourceVersion, and when that was first seen.
    async fn try_to_take(&self, last_change: &mut (Option<String>, Instant)) -> kube::Result<bool> {
        let found = self.leases.get_opt(&self.name).await?;
        let version = found.as_ref().and_then(|lease| lease.metadata.resource_version.clone());
        if version.is_some() && last_change.0 != version {
            *last_change = (version.clone(), Instant::now());
        }
        let spec = found.and_then(|lease| lease.spec).unwrap_or_default();
        let lifetime = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs().into());
        // A Lease that was deleted may still have a leader who has not noticed.
        let is_deleted = version.is_none() && last_change.0.is_some();
        let is_held = spec.holder_identity.is_some_and(|holder| !holder.is_empty() && holder != self.identity);
        if (is_held || is_deleted) && last_change.1.elapsed() < lifetime {
            return Ok(false);
        }

        let exists = version.is_some();
        let lease = Lease {
            metadata: ObjectMeta { name: Some(self.name.clone()), resource_version: version, ..ObjectMeta::default() },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                lease_duration_seconds: Some(LEASE_SECONDS),
                acquire_time: Some(now()),
                renew_time: Some(now()),
                lease_transitions: Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1))),
                ..LeaseSpec::default()
            }),
        };
        if exists {
            self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
        } else {
            self.leases.create(&PostParams::default(), &lease).await?;
        }
        Ok(true)
    }

    async fn update_if_held(&self, holder: Option<&String>) -> kube::Result<bool> {
        let Some(mut lease) = self.leases.get_opt(&self.name).await? else { return Ok(false) };
        let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
        else {
            return Ok(false);
        };
        spec.holder_identity = holder.cloned();
        spec.renew_time = Some(now());
        self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
        Ok(true)
    }
}

fn now() -> MicroTime {
    MicroTime(k8s_openapi::jiff::Timestamp::now())
}
