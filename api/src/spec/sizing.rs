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
    /// The CPU request of one worker. No CPU limit is set.
    pub cpu: Cpu,
    /// When given, even as `{}`, measured load sets the number of workers. The memory limit is the one for `minTasks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Autoscale>,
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
            cpu: Cpu::QUARTER,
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
