//! Makes the row of `output.columns` from a JSON text.

use super::Columns;
use super::paths::Gathered;
use super::rest::push_rest;
use crate::datum::{NULL, Scratch};
use crate::error::ValueError;
use crate::json::{JsonConverter, PathTree, Span, scan};
use crate::schema::Schema;

/// A decoder's buffers.
#[derive(Default)]
pub struct ColumnRow {
    gathered: Gathered,
    pub datum: Vec<u8>,
    /// Where the paths of `partitionBy` lead in the text.
    pub found: Vec<Span>,
}

impl ColumnRow {
    /// `found` must have a place for each of `paths`.
    #[inline]
    pub fn make(
        &mut self,
        (schema, columns): (&Schema, &Columns),
        paths: &PathTree,
        text: &[u8],
        scratch: &mut Scratch,
    ) -> Result<(), ValueError> {
        let (mut finding, mut flat, mut leaves_out) = (Some((paths, &mut self.found[..])), text, false);
        if let Some(own_paths) = &columns.paths {
            own_paths.gather(text, columns.keeps_rest, &mut self.gathered)?;
            leaves_out = own_paths.leaves_out(text, &mut scratch.undeclared)?;
            if let Some((paths, found)) = finding.take().filter(|(_, found)| !found.is_empty()) {
                scan(text, paths, found)?;
            }
            flat = &self.gathered.text;
        }
        scratch.saw_undeclared |= leaves_out;
        JsonConverter { schema, columns: Some(columns), finding, scratch, out: &mut self.datum }
            .convert_to(columns.root, flat)?;
        if !columns.keeps_rest {
            return Ok(());
        }
        if !leaves_out && scratch.left.is_empty() {
            self.datum.push(NULL);
            return Ok(());
        }
        if columns.paths.is_some() {
            scratch.left.iter_mut().for_each(|position| *position = self.gathered.original_position(*position));
            scratch.left.sort_unstable();
        }
        push_rest(text, columns.paths.as_ref().map(|paths| &paths.taken), &scratch.left, &mut self.datum)
    }
}
