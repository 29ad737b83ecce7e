//! The ways in which a record says which of its schema's messages it is.

use s3sink_api::spec::MessageIndexes;

use super::descriptor::Message;
use super::files::{Files, full_name};

pub enum Selector {
    /// Confluent's: a position among the messages of each level, and whose way of counting it is, if that is known.
    Indexes(Vec<usize>, Option<MessageIndexes>),
    /// Apicurio's: the name, without its package or the messages around it.
    Name(String),
    /// Glue's: a position among the full names of all the file's messages, sorted.
    Sorted(usize),
}

#[derive(Clone, PartialEq)]
pub struct Selected {
    pub name: String,
    /// With hidden types counted, so that a message has one path however it was selected.
    pub path: Vec<usize>,
}

impl Selector {
    /// One message; or two, if the ways of counting disagree.
    pub fn select(&self, files: &Files) -> Result<Vec<Selected>, String> {
        let file = files.main();
        let root = Selected { name: file.package.clone(), path: Vec::new() };
        let all = || {
            let mut all = Vec::new();
            root.list(&file.messages, &mut all);
            all
        };
        let (mut found, wanted): (Vec<_>, _) = match self {
            Self::Indexes(indexes, counting) => {
                let ways = counting.map_or(vec![MessageIndexes::Java, MessageIndexes::Python], |way| vec![way]);
                let found = ways.into_iter().filter_map(|way| root.follow(&file.messages, indexes, way));
                (found.collect(), format!("at the indexes {indexes:?}"))
            }
            Self::Name(name) => {
                let mut named = all();
                named.retain(|message| message.name.rsplit('.').next() == Some(name));
                let is_only_one = named.len() == 1;
                named.retain(|message| is_only_one || message.path.len() == 1);
                named.truncate(1);
                (named, format!("named {name:.100?}, or several"))
            }
            Self::Sorted(index) => {
                let mut all = all();
                all.sort_by(|a, b| a.name.cmp(&b.name));
                (all.into_iter().nth(*index).into_iter().collect(), format!("at the index {index}"))
            }
        };
        found.dedup();
        if found.is_empty() { Err(format!("no message {wanted}")) } else { Ok(found) }
    }
}

impl Selected {
    fn child(&self, position: usize, message: &Message) -> Self {
        Self { name: full_name(&self.name, &message.name), path: [&self.path[..], &[position]].concat() }
    }

    fn list(&self, messages: &[Message], all: &mut Vec<Self>) {
        for (position, message) in messages.iter().enumerate() {
            let child = self.child(position, message);
            child.list(&message.messages, all);
            all.push(child);
        }
    }

    /// No producer sends a map's entry by itself.
    fn follow(&self, messages: &[Message], indexes: &[usize], way: MessageIndexes) -> Option<Self> {
        let Some((&index, rest)) = indexes.split_first() else { return Some(self.clone()) };
        let mut counted =
            messages.iter().enumerate().filter(|(_, message)| way == MessageIndexes::Python || !message.is_hidden);
        let (position, message) = counted.nth(index).filter(|(_, message)| !message.is_map_entry())?;
        self.child(position, message).follow(&message.messages, rest, way)
    }
}
