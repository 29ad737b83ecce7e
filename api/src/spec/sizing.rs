use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{ByteSize, Cpu, Interval};

const FIVE_MINUTES: Interval = Interval::from_millis(300_000).unwrap();
const TEN_MINUTES: Interval = Interval::from_millis(600_000).unwrap();

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Sizing {
    /// The fewest workers to run. There are never more workers than partitions.
    #[schemars(range(min = 1, max = 1000))]
    pub min_tasks: i32,
    /// The most workers to run; by default the larger of 4 and `minTasks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub max_tasks: Option<i32>,
    /// The lowest memory limit for one worker, for traffic that needs more than the plan gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_memory: Option<ByteSize>,
    /// The highest memory limit for one worker, at least 128Mi. What does not fit goes to the spool.
    pub max_memory: ByteSize,
    /// Disk for one worker's spool: the limit of its `emptyDir`. With 0, batches close early when memory is full.
    pub spool: ByteSize,
    /// The request and limit of one worker's `ephemeral-storage`, for quotas that ask for them. The spool keeps to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ephemeral_storage: Option<ByteSize>,
    /// The CPU request of one worker.
    pub cpu: Cpu,
    /// The CPU limit of one worker; by default there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_limit: Option<Cpu>,
    /// How workers are replaced. `Surge`, the default, starts the new before the old stop, if the quota allows.
    /// `InPlace` stops the old first, so that there are never more pods or memory than the plan has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// When given, even as `{}`, measurements set the number of workers and their memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Autoscale>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Rollout {
    Surge,
    InPlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Autoscale {
    /// The time in which an unread backlog should be read, on top of what keeps arriving.
    pub catch_up: Interval,
    /// How long fewer workers must have been enough before any is removed.
    pub scale_down_after: Interval,
}

impl Default for Autoscale {
    fn default() -> Self {
        Self { catch_up: FIVE_MINUTES, scale_down_after: TEN_MINUTES }
    }
}

impl Default for Sizing {
    fn default() -> Self {
        Self {
            min_tasks: 1,
            max_tasks: None,
            min_memory: None,
            max_memory: ByteSize::from_mib(1024),
            spool: ByteSize::from_mib(10 * 1024),
            ephemeral_storage: None,
            cpu: Cpu::QUARTER,
            cpu_limit: None,
            rollout: None,
            autoscale: None,
        }
    }
}

impl Sizing {
    pub fn max_tasks(&self) -> i32 {
        self.max_tasks.unwrap_or(self.min_tasks.max(4))
    }

    /// Brings a memory limit within `minMemory` and `maxMemory`.
    pub fn bound_memory(&self, limit: ByteSize) -> ByteSize {
        limit.max(self.min_memory.unwrap_or_default()).min(self.max_memory)
    }
}
