//! Compiles a registry's Protobuf schema together with the files that it imports.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost_reflect::FileDescriptor;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use crate::registry::Document;

const MAIN: &str = "registered schema.proto";
const NAME_FIELD: u32 = 1;
/// The parser is recursive.
const MAX_BRACES: i32 = 48;

pub fn compile(document: &Document) -> Result<FileDescriptor, String> {
    let references = document.references.iter().map(|reference| (reference.name.clone(), reference.text.clone()));
    let files: HashMap<_, _> = references.chain([(MAIN.into(), document.text.clone())]).collect();
    if files.values().any(|text| deepest_braces(text) > MAX_BRACES) {
        return Err(format!("its definitions are nested more than {MAX_BRACES} deep"));
    }
    let mut compiler = Compiler::with_file_resolver(Files(files));
    compiler.open_file(MAIN).map_err(|error| error.to_string())?;
    compiler.descriptor_pool().get_file_by_name(MAIN).ok_or_else(|| "it is empty".into())
}

fn deepest_braces(text: &str) -> i32 {
    let depths = text.bytes().scan(0, |depth, byte| {
        *depth = (*depth + i32::from(byte == b'{') - i32::from(byte == b'}')).max(0);
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

struct Files(HashMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        // Google's own files come first: options are interpreted against this exact descriptor.proto.
        let not_found = match GoogleFileResolver::new().open_file(name) {
            Ok(file) => return Ok(file),
            Err(error) => error,
        };
        let Some(text) = self.0.get(name) else {
            return File::from_source(name, &built_in(name).ok_or(not_found)?);
        };
        // Some clients register the compiled descriptor in base64, and some registries give it back that way.
        let descriptor = STANDARD.decode(text).ok().and_then(|mut bytes| {
            // A second name replaces the first. Decoding to rename it would lose the custom options.
            prost::encoding::string::encode(NAME_FIELD, &name.to_owned(), &mut bytes);
            File::decode_file_descriptor_proto(&bytes[..]).ok()
        });
        descriptor.map_or_else(|| File::from_source(name, text), Ok)
    }
}

/// Serializers do not register these files, since every registry has them.
fn built_in(name: &str) -> Option<String> {
    let (folder, file) = name.strip_suffix(".proto")?.rsplit_once('/')?;
    let body = match (folder, file) {
        ("confluent", "meta") => {
            r#"import "google/protobuf/descriptor.proto";
            message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
            message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
            extend google.protobuf.FileOptions { Meta file_meta = 1088; }
            extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
            extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
            extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
            extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#
        }
        ("confluent/type", "decimal") => "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
        ("confluent/types", "decimal") => r#"import public "confluent/type/decimal.proto";"#,
        ("google/type", "date") => "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
        ("google/type", "timeofday") => {
            "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"
        }
        ("google/type", "datetime") => {
            r#"import "google/protobuf/duration.proto";
            message TimeZone { string id = 1; string version = 2; }
            message DateTime {
                int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; int32 seconds = 6;
                int32 nanos = 7; oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
            }"#
        }
        ("google/type", "interval") => {
            r#"import "google/protobuf/timestamp.proto";
            message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }"#
        }
        ("google/type", "dayofweek") => {
            "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4;
                FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }"
        }
        ("google/type", "month") => {
            "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5; JUNE = 6;
                JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; }"
        }
        ("google/type", "money") => "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
        ("google/type", "decimal") => "message Decimal { string value = 1; }",
        ("google/type", "fraction") => "message Fraction { int64 numerator = 1; int64 denominator = 2; }",
        ("google/type", "latlng") => "message LatLng { double latitude = 1; double longitude = 2; }",
        ("google/type", "postal_address") => {
            "message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3;
                string postal_code = 4; string sorting_code = 5; string administrative_area = 6; string locality = 7;
                string sublocality = 8; repeated string address_lines = 9; repeated string recipients = 10;
                string organization = 11; }"
        }
        _ => return None,
    };
    Some(format!("syntax = \"proto3\"; package {}; {body}", folder.replace('/', ".")))
}
