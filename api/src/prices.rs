//! What requests cost: S3 Standard's list prices in us-east-1.

/// A LIST costs the same.
pub const DOLLARS_PER_PUT: f64 = 0.005 / 1_000.0;
pub const DOLLARS_PER_GET: f64 = 0.0004 / 1_000.0;
