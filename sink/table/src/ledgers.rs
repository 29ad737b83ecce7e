//! A topic's ledgers: one for each id that the topic has had.

use std::collections::BTreeMap;

use s3sink_ledger::{self as ledger, Fault, LedgerName, MAX_ENTRY_BYTES, TablePosition, TopicId};

use crate::catalog::Catalog;
use crate::files::{Files, Span};
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub number: u64,
    /// By the store's clock.
    pub written_ms: Option<i64>,
}

/// By the topic's id. A ledger may have gone on since.
pub type Heads = BTreeMap<String, Head>;

impl<C: Catalog, F: Files> Table<C, F> {
    pub async fn heads(&self) -> Result<Heads, Fault> {
        let mut heads = Heads::new();
        for folder in self.files.folders(&format!("{}/{}/", self.settings.state_prefix, self.topic)).await? {
            let id = folder.rsplit('/').nth(1).unwrap_or_default();
            heads.extend(self.head(id).await?.map(|head| (id.to_owned(), head)));
        }
        Ok(heads)
    }

    pub(crate) async fn head(&self, id: &str) -> Result<Option<Head>, Fault> {
        let Some(file) = self.files.find_first(&self.ledger_folder(id)).await? else { return Ok(None) };
        let number = ledger::entry_number(&file.key)
            .ok_or_else(|| ledger::unreadable(&file.key, "it is not named as an entry"))?;
        Ok(Some(Head { number, written_ms: file.modified_ms }))
    }

    pub(crate) fn ledger_folder(&self, id: &str) -> String {
        let name = LedgerName { topic: self.topic.clone(), partition: None };
        ledger::folder(&self.settings.state_prefix, &name, &TopicId(id.into()))
    }

    pub(crate) fn entry_key(&self, id: &str, number: u64) -> String {
        self.ledger_folder(id) + &ledger::entry_name(number)
    }

    /// Parses an entry's bytes, if it exists.
    pub(crate) async fn read_entry<T>(
        &self,
        id: &str,
        number: u64,
        parse: impl Fn(&str, &[u8]) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        let key = self.entry_key(id, number);
        let file = self.files.read(&key, Span::Range(0..MAX_ENTRY_BYTES as u64)).await?;
        file.map(|file| parse(&key, &file.bytes)).transpose()
    }

    /// The key of an entry that the table lacks, if there is one. It costs one GET at most.
    pub(crate) async fn first_untaken(
        &self,
        position: &TablePosition,
        heads: &Heads,
        live: Option<&str>,
    ) -> Result<Option<String>, Fault> {
        if let Some((id, _)) = heads.iter().find(|(id, head)| head.number >= position.next_of(id)) {
            return Ok(Some(self.entry_key(id, position.next_of(id))));
        }
        let Some(key) = live.map(|id| self.entry_key(id, position.next_of(id))) else { return Ok(None) };
        Ok(self.files.read(&key, Span::Range(0..1)).await?.map(|_| key))
    }
}
