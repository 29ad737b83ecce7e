//! Deleting a ledger's old entries. It is safe for several workers to do so at once, or to stop at any point.

use futures::{TryStreamExt, stream};
use s3sink_engine::{Listed, Pruning};
use s3sink_ledger::{self as ledger, FORMAT_VERSION, Fault, PruneFile};

use super::Store;
use super::faults::RequestError;
use super::retry::Call;

/// Entries are looked at from the oldest on, so many at a time. With entry 0 they fill one page of a listing.
const WINDOW: u64 = 999;
const DELETES_AT_ONCE: usize = 8;

impl Store {
    /// The number of a ledger's first entry after entry 0 that has not been pruned.
    pub async fn first_unpruned(&self, marks: &str) -> Result<u64, Fault> {
        let Some(listed) = self.find_first(marks).await? else { return Ok(1) };
        // One that has gone was outdated by another worker just now.
        let Some(file) = self.read(&listed.key).await? else {
            return Ok(ledger::entry_number(&listed.key).unwrap_or(1));
        };
        Ok(PruneFile::parse(&file.key, &file.bytes)?.number.max(1))
    }

    /// Keeps entry 0, which says where the ledger began, the head and the unfinished ones. Returns how many entries it deleted.
    pub async fn prune(
        &self,
        Pruning { folder, marks, retention, unfinished, end }: &Pruning,
        now_ms: i64,
    ) -> Result<usize, Fault> {
        let Some(head) = self.find_first(folder).await? else { return Ok(0) };
        let Some((head, head_ms)) = ledger::entry_number(&head.key).zip(head.modified_ms) else {
            return Err(ledger::unreadable(&head.key, "it is not listed as an entry with the time of its writing"));
        };
        // It takes both the store's clock and the worker's to make an entry old, since either may jump ahead.
        let old_before_ms = head_ms.min(now_ms) - retention.as_millis() as i64;
        let is_old = |file: &Listed| file.modified_ms.is_some_and(|at_ms| at_ms < old_before_ms);
        let (mut marked, mut deleted) = (self.first_unpruned(marks).await?, 0);
        for from in (marked..=head).step_by(WINDOW as usize) {
            let mut entries = self.list_below(folder, from + WINDOW).await?;
            entries.retain(|(number, _)| *number > 0 && !unfinished.contains(number));
            // Even one below the mark must be old, since the mark may be of a ledger that was deleted and begun again.
            let old = entries.iter().take_while(|(number, file)| number < end && is_old(file)).count();
            if let Some((last, _)) = entries[..old].last().filter(|(last, _)| *last >= marked) {
                marked = last + 1;
                let file = ledger::to_bytes(&PruneFile { version: FORMAT_VERSION, number: marked }, 0);
                self.create(&format!("{marks}{}", ledger::entry_name(marked)), file).await?;
            }
            self.delete_all(&entries[..old]).await?;
            deleted += old;
            if old < entries.len() {
                break;
            }
        }
        if deleted > 0 {
            self.delete_all(&self.list_below(marks, marked).await?).await?;
        }
        Ok(deleted)
    }

    /// The files with lower numbers than `end`, lowest first.
    async fn list_below(&self, prefix: &str, end: u64) -> Result<Vec<(u64, Listed)>, Fault> {
        let request = self.client.list_objects_v2().start_after(format!("{prefix}{}", ledger::entry_name(end)));
        let (mut files, mut token) = (Vec::new(), None);
        loop {
            let page = self.list_page(prefix, request.clone().set_continuation_token(token)).await?;
            let numbered = |file: Listed| {
                let number = ledger::entry_number(&file.key).filter(|&number| number < end)?;
                (file.key == format!("{prefix}{}", ledger::entry_name(number))).then_some((number, file))
            };
            files.extend(page.objects.into_iter().filter_map(numbered));
            token = page.next;
            if token.is_none() {
                files.reverse();
                return Ok(files);
            }
        }
    }

    async fn delete_all(&self, files: &[(u64, Listed)]) -> Result<(), Fault> {
        stream::iter(files.iter().map(Ok))
            .try_for_each_concurrent(DELETES_AT_ONCE, |(_, file)| self.delete(&file.key))
            .await
    }

    pub async fn delete(&self, key: &str) -> Result<(), Fault> {
        let (bucket, name) = self.locate(key);
        let attempt = |_| async {
            match self.client.delete_object().bucket(bucket).key(name).send().await.map_err(RequestError::from) {
                Err(error) if !error.is_missing() => Err(error),
                _ => Ok(()),
            }
        };
        self.retry(Call::new("DeleteObject", key), attempt).await
    }
}
