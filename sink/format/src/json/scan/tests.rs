use s3sink_testkit::fuzz;
use serde_json::Value;

use super::*;
use crate::error::MAX_DEPTH;

const POINTERS: [&str; 7] = ["", "/a", "/a/b", "/a/0", "/a/1/b", "/é", "/user/country"];

fn find(bytes: &[u8]) -> Result<Vec<Option<&[u8]>>, String> {
    let paths = POINTERS.map(|pointer| s3sink_api::layout::parse_path(pointer).unwrap());
    // What an earlier record left behind must not show through.
    let mut found = [Span { start: 0, end: 1 }; POINTERS.len()];
    let text = checked_text(bytes)?;
    scan(text, &PathTree::new(&paths), &mut found)?;
    for (path, span) in paths.iter().zip(found) {
        assert_eq!(super::find(text, path), Ok(span.of(text)), "both ways to find a field agree");
    }
    Ok(found.iter().map(|span| span.of(text)).collect())
}

#[test]
fn malformed_texts_are_refused_with_the_cause() {
    let cases: [(&[u8], &str); 15] = [
        (b"", "empty"),
        (br#"{"n":"#, "ends too early at byte 5"),
        (br#"{"n":1}{"n":2}"#, "more text after the value at byte 7"),
        (br#"{"n":1,}"#, "expected a name"),
        (br#"{"n" 1}"#, "expected a colon"),
        (b"[007]", "expected a comma"),
        (b"[1.]", "malformed number"),
        (b"NaN", "expected a value"),
        (br#""\x""#, "malformed escape"),
        (br#""\ud83d""#, "surrogate"),
        (br#""\ude80\ud83d""#, "surrogate"),
        (b"\"a\nb\"", "control character"),
        (b"{\"skipped\":\"\xFF\"}", "not UTF-8"),
        (b"1\0", "more text"),
        (b"\0\0\0\0\x07{}", "schema registry"),
    ];
    for (text, cause) in cases {
        let error = find(text).unwrap_err();
        assert!(error.contains(cause), "{}: {error}", text.escape_ascii());
    }
}

#[test]
fn nesting_is_allowed_up_to_the_limit() {
    let nested = |depth: usize| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    assert!(find(nested(MAX_DEPTH).as_bytes()).is_ok());
    assert!(find(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err().contains("nested more than 256 deep"));
    assert!(find(&vec![b'['; 1 << 20]).unwrap_err().contains("nested"));
}

#[test]
fn the_last_of_two_members_counts_even_if_it_lacks_the_field() {
    assert_eq!(find(br#"{"a":{"b":1},"\u0061":7}"#).unwrap()[1..3], [Some(&b"7"[..]), None]);
}

#[test]
fn fuzzed_texts_are_judged_and_searched_as_serde_json_does() {
    let seeds = [
        r#"{"user":{"country":"NO","tags":["x","y"]},"a":[1,{"b":-0.5e+3}],"é":"\u00e9\ud83d\ude80\n","z":null}"#,
        r#" { "a" : { "b" : [ true , false ] , "0" : 10 } , "\u00e9" : "a rather long string, to cross a block" , "a" : {"b":""} } "#,
        r#"[[],{},"",0,-1.25E-2,"\"\\\/\b\f\r\t"]"#,
    ];
    let mut accepted = 0;
    fuzz::run(&seeds, |bytes| {
        let oracle = serde_json::from_slice::<Value>(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes));
        match (find(bytes), oracle) {
            (Ok(found), Ok(value)) => {
                accepted += 1;
                for (pointer, text) in POINTERS.iter().zip(found) {
                    let ours = text.map(|text| serde_json::from_slice::<Value>(text).unwrap());
                    assert_eq!(ours.as_ref(), value.pointer(pointer), "{pointer}");
                    if let Some(Value::String(expected)) = ours {
                        let string = JsonReader::new(text.unwrap()).string().unwrap();
                        assert_eq!(string.text(&mut Vec::new()), expected.as_bytes());
                        assert!(string.is(&expected));
                    }
                }
            }
            (Err(_), Err(_)) => {}
            // The grammar has no limit on a number's size, and neither has a text that is passed through.
            (Ok(_), Err(error)) => assert!(error.to_string().contains("number out of range"), "{error}"),
            (Err(error), Ok(_)) => panic!("{error}"),
        }
    });
    assert!(accepted > fuzz::rounds() / 50, "only {accepted} texts were valid");
}
