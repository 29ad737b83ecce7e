//! Support for tests against the lab.
