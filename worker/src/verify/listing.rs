//! Which files a ledger has, as far back as `verify` looks.

use s3sink_engine::Listed;
use s3sink_ledger::{Fault, LedgerName, entry_number};
use s3sink_s3::Store;

use super::tally::Tally;

pub struct Listing {
    /// Newest first.
    pub files: Vec<Listed>,
    /// It reaches back to the ledger's beginning.
    pub is_whole: bool,
}

impl Listing {
    /// Ends with the first entry that is older, which the others must join.
    pub async fn since(store: &Store, folder: &str, since_ms: i64) -> Result<Self, Fault> {
        let (mut files, mut token) = (Vec::new(), None);
        loop {
            let page = store.list(folder, false, 1_000, token).await?;
            for file in page.objects {
                let is_last =
                    file.modified_ms.is_some_and(|at_ms| at_ms < since_ms) && entry_number(&file.key) > Some(0);
                files.push(file);
                if is_last {
                    return Ok(Self { files, is_whole: false });
                }
            }
            token = page.next;
            if token.is_none() {
                return Ok(Self { files, is_whole: true });
            }
        }
    }

    pub fn head_number(&self) -> Option<u64> {
        self.entries().next().map(|(number, _)| number)
    }

    pub fn oldest_number(&self) -> Option<u64> {
        self.entries().last().map(|(number, _)| number)
    }

    /// Finds what contradicts the newest prune file, whose key begins with `marks`. Returns whether that file counts.
    pub fn judge_pruning(&self, first_unpruned: u64, marks: &str, ledger: &LedgerName, tally: &mut Tally) -> bool {
        let Some((_, first_kept)) = self.entries().take_while(|&(number, _)| number >= first_unpruned).last() else {
            if first_unpruned > 1 {
                let fix = "if the ledger was deleted and has begun again, delete that file";
                tally.finding(ledger, format_args!("the ledger ends before the entry that {marks}* names; {fix}"));
            }
            return first_unpruned == 1;
        };
        for (_, file) in self.entries().filter(|(number, _)| (1..first_unpruned).contains(number)) {
            if file.modified_ms > first_kept.modified_ms {
                let (key, fix) = (&file.key, "unless the bucket was copied, check its objects, and then delete it");
                tally.finding(
                    ledger,
                    format_args!("{key} was created after it was pruned; its records may be stored twice; {fix}"),
                );
            }
        }
        true
    }

    fn entries(&self) -> impl Iterator<Item = (u64, &Listed)> {
        self.files.iter().filter_map(|file| Some((entry_number(&file.key)?, file)))
    }
}
