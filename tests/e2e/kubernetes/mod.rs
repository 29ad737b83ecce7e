//! Tests that need the lab's node. Without root, `make test` leaves this module out and says so.

mod main_job;
