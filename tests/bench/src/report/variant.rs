//! What `flush.scope: Topic` and `transforms` do to a worker's speed.

use crate::results::{Measurement, Results};
use crate::workload::Contender::{S3sink, TopicScope, Transforms};
use crate::workload::{Contender, Workload};

const FEW_PARTITIONS: &str = "10-partitions";
const MANY_PARTITIONS: &str = "1000-in-one";

/// Its lines, or none if nothing can be compared.
pub fn table(results: &Results, workloads: &[Workload]) -> Vec<String> {
    let row = |(contender, workload): (Contender, &Workload)| {
        let ours = results.finished(workload.name, contender)?;
        let (against, other) = match workload.name {
            MANY_PARTITIONS => ("Itself on 10 partitions", results.beside(ours, FEW_PARTITIONS, contender)?),
            name => ("The plain sink", results.beside(ours, name, S3sink)?),
        };
        Some(format!("| {} | {} | {against} | {} |", workload.title, contender.name(), figures(ours, other)))
    };
    let pairs = [TopicScope, Transforms].into_iter().flat_map(|variant| workloads.iter().map(move |it| (variant, it)));
    let rows: Vec<_> = pairs.filter_map(row).collect();
    if rows.is_empty() {
        return rows;
    }
    let heading = "| Workload | Contender | Against | Wall-clock speed | Speed per CPU-second | Cores busy |";
    [heading.to_owned(), "|---|---|---|---|---|---|".to_owned()]
        .into_iter()
        .chain(rows)
        .chain([String::new()])
        .collect()
}

fn figures(ours: &Measurement, other: &Measurement) -> String {
    let (by_wall, by_cpu) = (other.wall_seconds() / ours.wall_seconds(), ours.speed() / other.speed());
    format!("{by_wall:.2}× | {by_cpu:.2}× | {:.2}, against {:.2}", ours.cores_busy(), other.cores_busy())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Run;
    use crate::workload::{EVENTS_UNIT, all};

    #[test]
    fn the_scope_is_compared_with_the_unset_one_and_many_partitions_with_few() {
        let entry = |workload: &str, contender: Contender, cpu_seconds, wall_seconds| Measurement {
            workload: workload.to_owned(),
            contender: contender.name().to_owned(),
            json_bytes: 1_000,
            runs: vec![Run { cpu_seconds, wall_seconds, ..Run::default() }],
            remark: String::new(),
        };
        let entries = vec![
            entry("gzip", S3sink, 12.0, 8.0),
            entry("gzip", TopicScope, 12.0, 10.0),
            entry(FEW_PARTITIONS, TopicScope, 10.0, 5.0),
            entry(MANY_PARTITIONS, TopicScope, 20.0, 20.0),
        ];
        assert_eq!(
            table(&Results { entries, ..Results::default() }, &all(EVENTS_UNIT))[2..4],
            [
                "| JSON to gzip | s3sink, scope Topic | The plain sink | 0.80× | 1.00× | 1.20, against 1.50 |",
                "| zstd, 1,000 partitions | s3sink, scope Topic | Itself on 10 partitions | 0.25× | 0.50× | 1.00, against 2.00 |",
            ]
        );
    }
}
