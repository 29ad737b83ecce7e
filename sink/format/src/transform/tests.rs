//! `output.fields` and the envelope, on whole records.

mod path_model;
mod paths;
mod whole_record;
