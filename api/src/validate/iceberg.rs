//! `spec.iceberg`, and the settings that cannot go with it.

use super::{ValidationError, access, is_plain_url, is_word};
use crate::S3SinkSpec;
use crate::layout::{PartitionTerm, PartitionTransform};
use crate::spec::{Catalog, Dialect, Iceberg, OutputFormat, Scope, Segment};

pub(super) fn check(spec: &S3SinkSpec, found: &mut ValidationError) {
    let Some(iceberg) = &spec.iceberg else { return };
    check_catalog(&iceberg.catalog, found);
    check_name(iceberg, found);
    check_terms(iceberg, found);
    check_properties(iceberg, found);
    let output = &spec.output;
    // The API server fills in Json and kafkaPartition, so those two cannot be told from no choice.
    for (fits, field, fix) in [
        (
            matches!(output.format, OutputFormat::Json | OutputFormat::Parquet),
            "spec.output.format",
            "a table's files are Parquet; leave it out",
        ),
        (spec.flush.scope != Some(Scope::Partition), "spec.flush.scope", "a table needs Topic; leave it out"),
        (
            spec.partition_by.is_empty() || spec.partition_by == Segment::default_list(),
            "spec.partitionBy",
            "a table has no folders; use iceberg.partitionBy",
        ),
        (spec.markers.is_none(), "spec.markers", "a table has none; each snapshot's summary has the watermark"),
        (output.dialect == Dialect::Standard, "spec.output.dialect", "a table has Iceberg's types; leave it out"),
        (
            output.side_files.is_none(),
            "spec.output.sideFiles",
            "a table has none; use output.envelope or output.fields.add",
        ),
    ] {
        found.require(fits, field, format_args!("cannot go with iceberg, as {fix}"));
    }
}

fn check_catalog(catalog: &Catalog, found: &mut ValidationError) {
    found.require(
        is_plain_url(&catalog.url) && !catalog.url.contains(','),
        "spec.iceberg.catalog.url",
        "must be one http:// or https:// URL with no user name or query, such as http://catalog:8181",
    );
    found.require(
        !catalog.url.trim_end_matches('/').ends_with("/v1"),
        "spec.iceberg.catalog.url",
        "must end before /v1, which every request adds",
    );
    if let Some(tls) = &catalog.tls {
        let field = "spec.iceberg.catalog.tls";
        found.require(catalog.url.starts_with("https://"), field, "needs an https:// url");
        access::check_tls(tls, field, found);
    }
    let logins = [catalog.token.is_some(), catalog.oauth.is_some(), catalog.sigv4.is_some()];
    found.require(
        logins.into_iter().filter(|&is_set| is_set).count() <= 1,
        "spec.iceberg.catalog",
        "set at most one of token, oauth and sigv4",
    );
    if let Some(oauth) = &catalog.oauth {
        let rule = "must be an http:// or https:// URL with no user name or query";
        found.require(is_plain_url(&oauth.token_url), "spec.iceberg.catalog.oauth.tokenUrl", rule);
        let rule = "are for Confluent Cloud, and no catalog is sent them; leave them out";
        found.require(oauth.extensions.is_empty(), "spec.iceberg.catalog.oauth.extensions", rule);
    }
    if let Some(sigv4) = &catalog.sigv4 {
        found.require(is_word(&sigv4.service, 64), "spec.iceberg.catalog.sigv4.service", "must be a name such as glue");
        found.require(
            catalog.signing_region().is_some_and(|region| is_word(region, 64)),
            "spec.iceberg.catalog.sigv4.region",
            "must be a region such as eu-west-1, unless the url is like https://glue.eu-west-1.amazonaws.com/iceberg",
        );
        if let Some(role) = &sigv4.assume_role {
            access::check_role(role, "spec.iceberg.catalog.sigv4.assumeRole", found);
        }
    }
}

fn check_name(iceberg: &Iceberg, found: &mut ValidationError) {
    let (field, levels) = ("spec.iceberg.table", iceberg.table_of("topic"));
    let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
    found.require(
        iceberg.table.len() <= 512
            && levels.len() >= 2
            && levels.iter().all(|level| !level.is_empty() && level.chars().all(is_plain)),
        field,
        format_args!(
            "{:?} is not a namespace and a name, such as analytics.orders or analytics.{{topic}}; use letters, digits, - and _",
            iceberg.table
        ),
    );
    found.require(
        !iceberg.catalog.is_glue() || (levels.len() <= 2 && iceberg.table == iceberg.table.to_lowercase()),
        field,
        "Glue takes one database and one name, both in lower case",
    );
}

fn check_terms(iceberg: &Iceberg, found: &mut ValidationError) {
    use PartitionTransform::{Day, Hour, Month, Year};
    found.require(iceberg.partition_by.len() <= 16, "spec.iceberg.partitionBy", "may have at most 16 items");
    let is_time = |term: &PartitionTerm| matches!(term.transform, Year | Month | Day | Hour);
    let mut earlier: Vec<PartitionTerm> = Vec::new();
    for (index, text) in iceberg.partition_by.iter().enumerate() {
        let field = format!("spec.iceberg.partitionBy[{index}]");
        let term: PartitionTerm = match text.parse() {
            Ok(term) => term,
            Err(message) => return found.add(&field, message),
        };
        let repeats = |other: &&PartitionTerm| {
            **other == term || (other.column == term.column && is_time(other) && is_time(&term))
        };
        if let Some(other) = earlier.iter().find(repeats) {
            found.add(
                &field,
                format_args!("Iceberg refuses {term} beside {other}; keep only one, the finer if they differ"),
            );
        }
        earlier.push(term);
    }
}

fn check_properties(iceberg: &Iceberg, found: &mut ValidationError) {
    found.require(iceberg.properties.len() <= 100, "spec.iceberg.properties", "may have at most 100");
    for (key, value) in &iceberg.properties {
        let refusal = match key.as_str() {
            "format-version" => "the sink writes format 2; leave it out",
            "write.upsert.enabled" if value.eq_ignore_ascii_case("true") => "the sink only appends, and has no upserts",
            _ if key.starts_with("s3sink.") => "the sink keeps its position under s3sink.; choose another key",
            _ if key.is_empty() || key.len() > 256 || value.chars().count() > 4096 => {
                "needs a key of 1 to 256 bytes, and a value of at most 4096 characters"
            }
            _ => continue,
        };
        found.add(&format!("spec.iceberg.properties[{}]", key.escape_debug()), refusal);
    }
}
