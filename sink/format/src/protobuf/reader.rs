//! Makes a Protobuf message into a datum.
//!
//! Fields may come in any order and more than once, so a message is first listed and sorted, and then written.

mod scalar;
mod well_known;

use std::ops::Range;

pub use self::scalar::Scalar;
pub use self::well_known::WellKnown;
use crate::datum::{DatumReader, NULL, PRESENT, Prefix, Scratch};
use crate::error::ValueError;

/// The limit of Google's own parsers.
const MAX_DEPTH: usize = 100;
const VARINT: u8 = 0;
const FIXED64: u8 = 1;
const DELIMITED: u8 = 2;
const START_GROUP: u8 = 3;
const END_GROUP: u8 = 4;
const FIXED32: u8 = 5;
const WRONG_WIRE_TYPE: &str = "is not encoded as its schema says";

/// The message types of one schema. The first is the record's.
pub struct Messages(pub Vec<Message>);

#[derive(Default)]
pub struct Message {
    /// In the order of the datum's fields.
    slots: Vec<Slot>,
    by_number: Vec<(u32, u32)>,
}

pub struct Slot {
    pub name: String,
    pub number: u32,
    pub presence: Presence,
    pub field_type: FieldType,
    pub oneof: Option<i32>,
}

pub enum Presence {
    /// A field that is absent has its type's zero.
    Implicit,
    Optional,
    Repeated,
    Map {
        key: Scalar,
    },
}

#[derive(Clone, Copy)]
pub enum FieldType {
    Scalar(Scalar),
    Message(usize),
    WellKnown(WellKnown),
}

impl Message {
    pub fn new(slots: Vec<Slot>) -> Self {
        let mut by_number: Vec<_> = slots.iter().map(|slot| slot.number).zip(0..).collect();
        by_number.sort_unstable();
        Self { slots, by_number }
    }

    #[inline]
    fn slot_of(&self, number: u32) -> Option<u32> {
        // Most messages number their fields from 1 with no gaps.
        let guess = self.by_number.get((number as usize).wrapping_sub(1)).filter(|(found, _)| *found == number);
        let search = || Some(&self.by_number[self.by_number.binary_search_by_key(&number, |pair| pair.0).ok()?]);
        guess.or_else(search).map(|pair| pair.1)
    }
}

/// One occurrence of a field: where its value lies in the record.
#[derive(Clone, Copy)]
pub struct Occurrence {
    slot: u32,
    start: u32,
    end: u32,
    wire_type: u8,
}

/// Neighbours on the stack: the occurrences of one field, or of all the fields of one message.
type Occurrences = Range<usize>;

impl Messages {
    /// Replaces `out`. `wire` is working space.
    pub fn convert(
        &self,
        bytes: &[u8],
        scratch: &mut Scratch,
        wire: &mut Vec<Occurrence>,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        out.clear();
        scratch.spans.clear();
        wire.clear();
        wire.push(Occurrence { slot: 0, start: 0, end: bytes.len() as u32, wire_type: DELIMITED });
        MessageReader { messages: &self.0, bytes, scratch, wire, out, depth: 0 }.message(0, 0..1)
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.iter().flat_map(|message| &message.slots).map(|slot| size_of::<Slot>() + slot.name.len()).sum()
    }
}

struct MessageReader<'a> {
    messages: &'a [Message],
    bytes: &'a [u8],
    scratch: &'a mut Scratch,
    /// A stack of the fields of the open messages.
    wire: &'a mut Vec<Occurrence>,
    out: &'a mut Vec<u8>,
    depth: usize,
}

impl<'a> MessageReader<'a> {
    /// Lists the fields of a message, which is all of its `pieces` joined, for the time that `work` takes.
    fn with_fields<T>(
        &mut self,
        pieces: Occurrences,
        slot_of: impl Fn(u32) -> Option<u32>,
        work: impl FnOnce(&mut Self, Occurrences) -> Result<T, ValueError>,
    ) -> Result<T, ValueError> {
        if self.depth >= MAX_DEPTH {
            return Err(ValueError::new(format_args!("is nested more than {MAX_DEPTH} deep")));
        }
        let base = self.wire.len();
        for piece in pieces {
            let end = self.wire[piece].end;
            let mut input = self.input(piece, DELIMITED)?;
            while !input.0.is_empty() {
                let tag = u32::try_from(input.varint()?).ok().filter(|tag| tag >> 3 != 0).ok_or("is not Protobuf")?;
                let (wire_type, start, end) = match tag as u8 & 7 {
                    START_GROUP => {
                        let start = end - input.0.len() as u32;
                        (DELIMITED, start, start + take_group(&mut input, tag)? as u32)
                    }
                    wire_type => {
                        let length = take_value(&mut input, wire_type)?.len() as u32;
                        let end = end - input.0.len() as u32;
                        (wire_type, end - length, end)
                    }
                };
                match slot_of(tag >> 3) {
                    Some(slot) => self.wire.push(Occurrence { slot, start, end, wire_type }),
                    None => {
                        self.scratch.saw_undeclared = true;
                        if self.scratch.undeclared.wants_more() {
                            self.scratch.undeclared.note(format!("#{}", tag >> 3).as_bytes());
                        }
                    }
                }
                ValueError::check_entries(self.wire.len())?;
            }
        }
        self.wire[base..].sort_unstable_by_key(|occurrence| (occurrence.slot, occurrence.end));
        self.depth += 1;
        let outcome = work(self, base..self.wire.len());
        self.depth -= 1;
        self.wire.truncate(base);
        outcome
    }

    /// The same for a type whose fields are numbered 1 to `N`, with the occurrences of each.
    fn with_numbered<const N: usize, T>(
        &mut self,
        pieces: Occurrences,
        work: impl FnOnce(&mut Self, [Occurrences; N]) -> Result<T, ValueError>,
    ) -> Result<T, ValueError> {
        self.with_fields(
            pieces,
            |number| (number as usize <= N).then(|| number - 1),
            |reader, mut fields| {
                let each = std::array::from_fn(|slot| reader.split_off(&mut fields, slot));
                work(reader, each)
            },
        )
    }

    #[inline]
    fn split_off(&self, fields: &mut Occurrences, slot: usize) -> Occurrences {
        let count = self.wire[fields.clone()].iter().take_while(|occurrence| occurrence.slot as usize == slot).count();
        fields.start += count;
        fields.start - count..fields.start
    }

    #[inline]
    fn input(&self, index: usize, wire_type: u8) -> Result<DatumReader<'a>, ValueError> {
        let occurrence = self.wire[index];
        ValueError::unless(occurrence.wire_type == wire_type, WRONG_WIRE_TYPE)?;
        Ok(DatumReader(&self.bytes[occurrence.start as usize..occurrence.end as usize]))
    }

    /// The value of a scalar field: its last occurrence, or its zero.
    #[inline]
    fn last(&self, mut occurrences: Occurrences, wire_type: u8) -> Result<&'a [u8], ValueError> {
        let zero = || Ok(&[0; 8][..if wire_type == DELIMITED { 0 } else { 8 }]);
        occurrences.next_back().map_or_else(zero, |occurrence| Ok(self.input(occurrence, wire_type)?.0))
    }

    fn message(&mut self, index: usize, pieces: Occurrences) -> Result<(), ValueError> {
        let message = &self.messages[index];
        self.with_fields(
            pieces,
            |number| message.slot_of(number),
            |reader, all| {
                let mut rest = all.clone();
                for (position, slot) in message.slots.iter().enumerate() {
                    let mut occurrences = reader.split_off(&mut rest, position);
                    if slot.oneof.is_some() && !occurrences.is_empty() {
                        occurrences = reader.after_rivals(message, position, all.clone(), occurrences);
                    }
                    reader.field(slot, occurrences).map_err(|error| error.inside(&slot.name))?;
                }
                ValueError::check_row(reader.out)
            },
        )
    }

    /// Setting one member of a oneof clears the others.
    fn after_rivals(&self, message: &Message, position: usize, all: Occurrences, own: Occurrences) -> Occurrences {
        let wire = &self.wire;
        let oneof = message.slots[position].oneof;
        let is_rival = |occurrence: &&Occurrence| {
            occurrence.slot as usize != position && message.slots[occurrence.slot as usize].oneof == oneof
        };
        let cleared_at = wire[all].iter().filter(is_rival).map(|occurrence| occurrence.end).max().unwrap_or(0);
        own.start + wire[own.clone()].partition_point(|occurrence| occurrence.end < cleared_at)..own.end
    }

    fn field(&mut self, slot: &Slot, occurrences: Occurrences) -> Result<(), ValueError> {
        match slot.presence {
            Presence::Implicit => self.single(&slot.field_type, occurrences),
            Presence::Optional if occurrences.is_empty() => {
                self.out.push(NULL);
                Ok(())
            }
            Presence::Optional => {
                self.out.push(PRESENT);
                self.single(&slot.field_type, occurrences)
            }
            Presence::Repeated => self.list(&slot.field_type, occurrences),
            Presence::Map { key } => self.map(key, &slot.field_type, occurrences),
        }
    }

    fn single(&mut self, field_type: &FieldType, occurrences: Occurrences) -> Result<(), ValueError> {
        match field_type {
            FieldType::Message(index) => self.message(*index, occurrences),
            FieldType::WellKnown(known) => self.well_known(*known, occurrences),
            FieldType::Scalar(scalar) => scalar.push(self.last(occurrences, scalar.wire_type())?, self.out),
        }
    }

    fn list(&mut self, field_type: &FieldType, occurrences: Occurrences) -> Result<(), ValueError> {
        let prefix = Prefix::reserve(self.out);
        let mut count = 0;
        let wire_type = wire_type_of(field_type);
        for occurrence in occurrences {
            if wire_type == self.wire[occurrence].wire_type {
                self.single(field_type, occurrence..occurrence + 1)?;
                count += 1;
                continue;
            }
            let FieldType::Scalar(scalar) = field_type else { return Err(WRONG_WIRE_TYPE.into()) };
            let mut packed = self.input(occurrence, DELIMITED)?;
            while !packed.0.is_empty() {
                scalar.push(take_value(&mut packed, wire_type)?, self.out)?;
                ValueError::check_row(self.out)?;
                count += 1;
            }
        }
        prefix.end_items(count, self.out);
        Ok(())
    }

    fn map(&mut self, key_type: Scalar, field_type: &FieldType, occurrences: Occurrences) -> Result<(), ValueError> {
        let prefix = Prefix::reserve(self.out);
        let base = self.scratch.spans.len();
        for occurrence in occurrences {
            let start = self.out.len() as u32;
            self.with_numbered(occurrence..occurrence + 1, |reader, [key, value]| {
                key_type.push_as_text(reader.last(key, key_type.wire_type())?, reader.out)?;
                reader.single(field_type, value)
            })?;
            self.scratch.spans.push((start, self.out.len() as u32));
        }
        prefix.end_map(&mut self.scratch.spans[base..], self.out);
        self.scratch.spans.truncate(base);
        Ok(())
    }
}

#[inline]
fn take_value<'a>(input: &mut DatumReader<'a>, wire_type: u8) -> Result<&'a [u8], ValueError> {
    let length = match wire_type {
        VARINT => {
            let mut ahead = *input;
            ahead.varint()?;
            input.0.len() - ahead.0.len()
        }
        FIXED64 => 8,
        FIXED32 => 4,
        DELIMITED => input.varint()? as usize,
        _ => return Err("is not Protobuf".into()),
    };
    input.take(length)
}

fn wire_type_of(field_type: &FieldType) -> u8 {
    match field_type {
        FieldType::Scalar(scalar) => scalar.wire_type(),
        FieldType::Message(_) | FieldType::WellKnown(_) => DELIMITED,
    }
}

/// A group is a message between two tags. Passes it, and gives its length without the second.
#[cold]
fn take_group(input: &mut DatumReader<'_>, start_tag: u32) -> Result<usize, ValueError> {
    let (whole, mut depth) = (input.0.len(), 0);
    loop {
        let length = whole - input.0.len();
        let tag = input.varint()?;
        match tag as u8 & 7 {
            START_GROUP => depth += 1,
            END_GROUP if depth > 0 => depth -= 1,
            END_GROUP => {
                return ValueError::unless(tag == u64::from(start_tag) + 1, "is not Protobuf").map(|()| length);
            }
            wire_type => drop(take_value(input, wire_type)?),
        }
    }
}
