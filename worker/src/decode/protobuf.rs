//! Makes a Protobuf message into a datum.
//!
//! Fields may come in any order and more than once, so a message is first listed and sorted, and then written.

mod scalar;
mod well_known;

use std::ops::Range;

pub use self::scalar::Scalar;
pub use self::well_known::WellKnown;
use super::datum::Input;
use super::{Misfit, Scratch};
use crate::encode::datum::{NULL, PRESENT, Prefix, push_long};

/// The limit of Google's own parsers.
const MAX_DEPTH: usize = 100;
const VARINT: u8 = 0;
const FIXED64: u8 = 1;
const DELIMITED: u8 = 2;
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
    pub target: Target,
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

pub enum Target {
    Scalar(Scalar),
    /// Each number with the position of its symbol, sorted.
    Enum(Vec<(i32, u32)>),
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
pub struct Entry {
    slot: u32,
    start: u32,
    end: u32,
    wire_type: u8,
}

/// Neighbouring entries on the stack: the occurrences of one field, or all the fields of one message.
type Entries = Range<usize>;

impl Messages {
    /// Replaces `out`.
    pub fn convert(&self, bytes: &[u8], scratch: &mut Scratch, out: &mut Vec<u8>) -> Result<(), Misfit> {
        out.clear();
        scratch.spans.clear();
        scratch.wire.clear();
        scratch.wire.push(Entry { slot: 0, start: 0, end: bytes.len() as u32, wire_type: DELIMITED });
        Converter { messages: &self.0, bytes, scratch, out, depth: 0 }.message(0, 0..1)
    }

    pub fn memory_bytes(&self) -> usize {
        let symbols =
            |slot: &Slot| if let Target::Enum(numbers) = &slot.target { size_of_val(&numbers[..]) } else { 0 };
        self.0
            .iter()
            .flat_map(|message| &message.slots)
            .map(|slot| size_of::<Slot>() + slot.name.len() + symbols(slot))
            .sum()
    }
}

struct Converter<'a> {
    messages: &'a [Message],
    bytes: &'a [u8],
    scratch: &'a mut Scratch,
    out: &'a mut Vec<u8>,
    depth: usize,
}

impl<'a> Converter<'a> {
    /// Lists the fields of a message, which is all of its `pieces` joined, for the time that `work` takes.
    fn with_fields<T>(
        &mut self,
        pieces: Entries,
        slot_of: impl Fn(u32) -> Option<u32>,
        work: impl FnOnce(&mut Self, Entries) -> Result<T, Misfit>,
    ) -> Result<T, Misfit> {
        if self.depth >= MAX_DEPTH {
            return Err(Misfit::new(format_args!("is nested more than {MAX_DEPTH} deep")));
        }
        let base = self.scratch.wire.len();
        for piece in pieces {
            let end = self.scratch.wire[piece].end;
            let mut input = self.input(piece, DELIMITED)?;
            while !input.0.is_empty() {
                let tag = u32::try_from(input.varint()?).ok().filter(|tag| tag >> 3 != 0).ok_or("is not Protobuf")?;
                let wire_type = tag as u8 & 7;
                let length = take_value(&mut input, wire_type)?.len() as u32;
                let end = end - input.0.len() as u32;
                match slot_of(tag >> 3) {
                    Some(slot) => self.scratch.wire.push(Entry { slot, start: end - length, end, wire_type }),
                    None => self.scratch.saw_undeclared = true,
                }
                Misfit::check_entries(self.scratch.wire.len())?;
            }
        }
        self.scratch.wire[base..].sort_unstable_by_key(|entry| (entry.slot, entry.end));
        self.depth += 1;
        let outcome = work(self, base..self.scratch.wire.len());
        self.depth -= 1;
        self.scratch.wire.truncate(base);
        outcome
    }

    /// The same for a type whose fields are numbered 1 to `N`, with the occurrences of each.
    fn with_numbered<const N: usize, T>(
        &mut self,
        pieces: Entries,
        work: impl FnOnce(&mut Self, [Entries; N]) -> Result<T, Misfit>,
    ) -> Result<T, Misfit> {
        self.with_fields(
            pieces,
            |number| (number as usize <= N).then(|| number - 1),
            |converter, mut fields| {
                let each = std::array::from_fn(|slot| converter.split_off(&mut fields, slot));
                work(converter, each)
            },
        )
    }

    #[inline]
    fn split_off(&self, fields: &mut Entries, slot: usize) -> Entries {
        let count = self.scratch.wire[fields.clone()].iter().take_while(|entry| entry.slot as usize == slot).count();
        fields.start += count;
        fields.start - count..fields.start
    }

    #[inline]
    fn input(&self, entry: usize, wire_type: u8) -> Result<Input<'a>, Misfit> {
        let entry = self.scratch.wire[entry];
        Misfit::unless(entry.wire_type == wire_type, WRONG_WIRE_TYPE)?;
        Ok(Input(&self.bytes[entry.start as usize..entry.end as usize]))
    }

    /// The value of a scalar field: its last occurrence, or its zero.
    #[inline]
    fn last(&self, mut occurrences: Entries, wire_type: u8) -> Result<&'a [u8], Misfit> {
        let zero = || Ok(&[0; 8][..if wire_type == DELIMITED { 0 } else { 8 }]);
        occurrences.next_back().map_or_else(zero, |entry| Ok(self.input(entry, wire_type)?.0))
    }

    fn message(&mut self, index: usize, pieces: Entries) -> Result<(), Misfit> {
        let message = &self.messages[index];
        self.with_fields(
            pieces,
            |number| message.slot_of(number),
            |converter, all| {
                let mut rest = all.clone();
                for (position, slot) in message.slots.iter().enumerate() {
                    let mut occurrences = converter.split_off(&mut rest, position);
                    if slot.oneof.is_some() && !occurrences.is_empty() {
                        occurrences = converter.after_rivals(message, position, all.clone(), occurrences);
                    }
                    converter.field(slot, occurrences).map_err(|misfit| misfit.inside(&slot.name))?;
                }
                Misfit::check_row(converter.out)
            },
        )
    }

    /// Setting one member of a oneof clears the others.
    fn after_rivals(&self, message: &Message, position: usize, all: Entries, own: Entries) -> Entries {
        let wire = &self.scratch.wire;
        let oneof = message.slots[position].oneof;
        let is_rival =
            |entry: &&Entry| entry.slot as usize != position && message.slots[entry.slot as usize].oneof == oneof;
        let cleared_at = wire[all].iter().filter(is_rival).map(|entry| entry.end).max().unwrap_or(0);
        own.start + wire[own.clone()].partition_point(|entry| entry.end < cleared_at)..own.end
    }

    fn field(&mut self, slot: &Slot, occurrences: Entries) -> Result<(), Misfit> {
        match slot.presence {
            Presence::Implicit => self.single(&slot.target, occurrences),
            Presence::Optional if occurrences.is_empty() => {
                self.out.push(NULL);
                Ok(())
            }
            Presence::Optional => {
                self.out.push(PRESENT);
                self.single(&slot.target, occurrences)
            }
            Presence::Repeated => self.list(&slot.target, occurrences),
            Presence::Map { key } => self.map(key, &slot.target, occurrences),
        }
    }

    fn single(&mut self, target: &Target, occurrences: Entries) -> Result<(), Misfit> {
        match target {
            Target::Message(index) => self.message(*index, occurrences),
            Target::WellKnown(known) => self.well_known(*known, occurrences),
            _ => push_plain(target, self.last(occurrences, wire_type_of(target))?, self.out),
        }
    }

    fn list(&mut self, target: &Target, occurrences: Entries) -> Result<(), Misfit> {
        let (prefix, mut count) = (Prefix::reserve(self.out), 0);
        let wire_type = wire_type_of(target);
        for entry in occurrences {
            if wire_type == self.scratch.wire[entry].wire_type {
                self.single(target, entry..entry + 1)?;
                count += 1;
                continue;
            }
            let mut packed = self.input(entry, DELIMITED)?;
            while !packed.0.is_empty() {
                push_plain(target, take_value(&mut packed, wire_type)?, self.out)?;
                Misfit::check_row(self.out)?;
                count += 1;
            }
        }
        prefix.end_items(count, self.out);
        Ok(())
    }

    fn map(&mut self, key_type: Scalar, target: &Target, occurrences: Entries) -> Result<(), Misfit> {
        let (prefix, base) = (Prefix::reserve(self.out), self.scratch.spans.len());
        for entry in occurrences {
            let start = self.out.len() as u32;
            self.with_numbered(entry..entry + 1, |converter, [key, value]| {
                key_type.push_as_text(converter.last(key, key_type.wire_type())?, converter.out)?;
                converter.single(target, value)
            })?;
            self.scratch.spans.push((start, self.out.len() as u32));
        }
        prefix.end_map(&mut self.scratch.spans[base..], self.out);
        self.scratch.spans.truncate(base);
        Ok(())
    }
}

#[inline]
fn take_value<'a>(input: &mut Input<'a>, wire_type: u8) -> Result<&'a [u8], Misfit> {
    let length = match wire_type {
        VARINT => {
            let mut ahead = *input;
            ahead.varint()?;
            input.0.len() - ahead.0.len()
        }
        FIXED64 => 8,
        FIXED32 => 4,
        DELIMITED => input.varint()? as usize,
        _ => return Err("is not Protobuf, or has a group".into()),
    };
    input.take(length)
}

fn wire_type_of(target: &Target) -> u8 {
    match target {
        Target::Scalar(scalar) => scalar.wire_type(),
        Target::Enum(_) => VARINT,
        Target::Message(_) | Target::WellKnown(_) => DELIMITED,
    }
}

fn push_plain(target: &Target, value: &[u8], out: &mut Vec<u8>) -> Result<(), Misfit> {
    match target {
        Target::Scalar(scalar) => scalar.push(value, out),
        Target::Enum(positions) => {
            let number = Input(value).varint()? as i32;
            let found = positions.binary_search_by_key(&number, |pair| pair.0);
            push_long(positions[found.map_err(|_| "has a number that its enum lacks")?].1.into(), out);
            Ok(())
        }
        Target::Message(_) | Target::WellKnown(_) => Err(WRONG_WIRE_TYPE.into()),
    }
}
