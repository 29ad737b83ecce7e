//! The message types that need a reader of their own: wrappers, and free-form JSON.

use super::{DELIMITED, FIXED64, MessageReader, Occurrences, Scalar, VARINT};
use crate::datum::{DatumReader, Prefix, check_utf8};
use crate::error::ValueError;
use crate::json;

#[derive(Clone, Copy)]
pub enum WellKnown {
    Wrapper(Scalar),
    Struct,
    Value,
    ListValue,
}

impl WellKnown {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("google.protobuf.")? {
            "Struct" => Self::Struct,
            "Value" => Self::Value,
            "ListValue" => Self::ListValue,
            "DoubleValue" => Self::Wrapper(Scalar::Double),
            "FloatValue" => Self::Wrapper(Scalar::Float),
            "Int64Value" => Self::Wrapper(Scalar::Int64),
            "UInt64Value" => Self::Wrapper(Scalar::Uint64),
            "Int32Value" => Self::Wrapper(Scalar::Int32),
            "UInt32Value" => Self::Wrapper(Scalar::Uint32),
            "BoolValue" => Self::Wrapper(Scalar::Bool),
            "StringValue" => Self::Wrapper(Scalar::String),
            "BytesValue" => Self::Wrapper(Scalar::Bytes),
            _ => return None,
        })
    }
}

impl MessageReader<'_> {
    pub(super) fn well_known(&mut self, known: WellKnown, pieces: Occurrences) -> Result<(), ValueError> {
        if let WellKnown::Wrapper(scalar) = known {
            return self
                .with_numbered(pieces, |this, [value]| scalar.push(this.last(value, scalar.wire_type())?, this.out));
        }
        let prefix = Prefix::reserve(self.out);
        self.text(known, pieces)?;
        prefix.end_bytes(self.out);
        ValueError::check_row(self.out)
    }

    fn text(&mut self, known: WellKnown, pieces: Occurrences) -> Result<(), ValueError> {
        match known {
            WellKnown::Struct => self.json_items(pieces, *b"{}", |this, entry| {
                this.with_numbered(entry, |this, [name, value]| {
                    this.json_string(name)?;
                    this.out.push(b':');
                    this.json_value(value)
                })
            }),
            WellKnown::ListValue => self.json_items(pieces, *b"[]", Self::json_value),
            _ => self.json_value(pieces),
        }
    }

    fn json_items(
        &mut self,
        pieces: Occurrences,
        [opener, closer]: [u8; 2],
        item: fn(&mut Self, Occurrences) -> Result<(), ValueError>,
    ) -> Result<(), ValueError> {
        self.out.push(opener);
        self.with_numbered(pieces, |this, [items]| {
            items.clone().try_for_each(|occurrence| {
                this.out.extend((occurrence > items.start).then_some(b','));
                item(this, occurrence..occurrence + 1).and_then(|()| ValueError::check_row(this.out))
            })
        })?;
        self.out.push(closer);
        Ok(())
    }

    fn json_value(&mut self, pieces: Occurrences) -> Result<(), ValueError> {
        self.with_numbered(pieces, |this, kinds: [Occurrences; 6]| {
            let present = kinds.into_iter().enumerate().filter(|(_, occurrences)| !occurrences.is_empty());
            match present.max_by_key(|(_, occurrences)| this.wire[occurrences.end - 1].end) {
                None | Some((0, _)) => this.out.extend_from_slice(b"null"),
                Some((1, number)) => {
                    json::push_double(f64::from_le_bytes(DatumReader(this.last(number, FIXED64)?).array()?), this.out);
                }
                Some((2, string)) => this.json_string(string)?,
                Some((3, boolean)) => {
                    json::push_boolean(DatumReader(this.last(boolean, VARINT)?).varint()? != 0, this.out)
                }
                Some((4, object)) => this.text(WellKnown::Struct, object)?,
                Some((_, list)) => this.text(WellKnown::ListValue, list)?,
            }
            Ok(())
        })
    }

    fn json_string(&mut self, occurrences: Occurrences) -> Result<(), ValueError> {
        let text = self.last(occurrences, DELIMITED)?;
        check_utf8(text).map(|()| json::push_string(text, self.out))
    }
}
