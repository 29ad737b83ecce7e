//! The sink engine.
