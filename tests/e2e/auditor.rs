//! Every other test trusts the auditor, so it must be seen to fail.

use s3sink_tests::audit::Findings;
use s3sink_tests::{Bucket, Sink, Topic};

#[test]
fn finds_each_kind_of_damage() {
    let topic = Topic::create("auditor", 1);
    topic.send_numbered(4);
    let rows = |numbers: &[u32]| numbers.iter().map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>();
    let audit = |objects: &[(&str, i64, String)]| {
        let sink = Sink::new(&topic, &Bucket::create("auditor"));
        for (folder, offset, body) in objects {
            sink.bucket.put(&sink.key(&topic, 0, *offset).replace("partition=0", folder), body.clone());
        }
        sink.audit(&topic).findings
    };
    let (right, none) = ("partition=0", Findings::default);
    let first = || (right, 0, rows(&[0, 1]));

    assert_eq!(audit(&[first(), (right, 2, rows(&[2, 3]))]), none());
    assert_eq!(audit(&[first(), (right, 3, rows(&[3]))]), Findings { lost: 1, ..none() });
    assert_eq!(audit(&[first(), (right, 1, rows(&[1, 2, 3]))]), Findings { twice: 1, ..none() });
    assert_eq!(audit(&[first(), (right, 2, rows(&[2, 3, 4]))]), Findings { wrong_content: 1, ..none() });
    assert_eq!(audit(&[first(), (right, 2, rows(&[2]) + "{\"n\":3 }\n")]), Findings { wrong_content: 1, ..none() });
    assert_eq!(audit(&[first(), ("partition=1", 2, rows(&[2, 3]))]), Findings { wrong_folder: 2, ..none() });
    assert_eq!(audit(&[first(), (right, 1, rows(&[2, 3]))]), Findings { wrong_object: 1, ..none() });
    assert_eq!(audit(&[(right, 0, rows(&[0, 2, 1, 3]))]), Findings { wrong_object: 1, ..none() });
    assert_eq!(audit(&[first(), first(), (right, 2, rows(&[2, 3]))]), Findings { replaced: 1, ..none() });
}
