//! Reading and writing the files that a table's metadata leads to.

use bytes::Bytes;
use s3sink_api::report::Reason;
use s3sink_format::table::Footer;
use s3sink_ledger::Fault;
use s3sink_s3::split_url;

use crate::catalog::Catalog;
use crate::files::{Files, Piece, Span};
use crate::manifest::{Entry, Manifest, ManifestLayout, ManifestWriter, read_entries, read_list};
use crate::metadata::{Metadata, Snapshot};
use crate::table::Table;

/// A new manifest is begun past this size.
pub(crate) const MANIFEST_BYTES: usize = 2 << 20;

/// A manifest in memory, whose entries are decoded as they are needed.
pub struct ManifestFile<'a> {
    manifest: &'a Manifest,
    bytes: Bytes,
}

impl ManifestFile<'_> {
    pub fn entries(&self) -> Result<impl Iterator<Item = Result<Entry, Fault>>, Fault> {
        let fault = |cause| unreadable(&self.manifest.path, cause);
        Ok(read_entries(&self.bytes, self.manifest).map_err(fault)?.map(move |entry| entry.map_err(fault)))
    }
}

impl<C: Catalog, F: Files> Table<C, F> {
    pub async fn manifests(&self, snapshot: Option<&Snapshot>) -> Result<Vec<Manifest>, Fault> {
        let Some(Snapshot { manifest_list: url, .. }) = snapshot else { return Ok(Vec::new()) };
        read_list(&self.read_whole(url).await?).map_err(|cause| unreadable(url, cause))
    }

    pub async fn read_manifest<'a>(&self, manifest: &'a Manifest) -> Result<ManifestFile<'a>, Fault> {
        Ok(ManifestFile { manifest, bytes: self.read_whole(&manifest.path).await? })
    }

    async fn read_whole(&self, url: &str) -> Result<Bytes, Fault> {
        if split_url(url).is_none() {
            return Err(unreadable(url, "is not at an s3:// location"));
        }
        let most = self.settings.file_bytes() as u64;
        match self.files.read(url, Span::Range(0..most)).await? {
            Some(file) if file.size > most => Err(too_large(url, most)),
            Some(file) => Ok(file.bytes),
            None => Err(self.missing(url)),
        }
    }

    /// A file's last bytes: so many, or else its whole footer.
    pub(crate) async fn read_tail(&self, url: &str, bytes: u64) -> Result<Option<Piece>, Fault> {
        let Some(tail) = self.files.read(url, Span::Last(bytes)).await? else { return Ok(None) };
        match Footer::length(&tail.bytes) {
            Ok(length) if length > self.settings.file_bytes() => Err(too_large(url, self.settings.file_bytes() as u64)),
            Ok(length) if length > tail.bytes.len() => self.files.read(url, Span::Last(length as u64)).await,
            _ => Ok(Some(tail)),
        }
    }

    pub(crate) fn missing(&self, url: &str) -> Fault {
        Fault::new(
            Reason::TableFileMissing,
            format!("the table {} needs {url}, which does not exist; restore it", self.title()),
        )
    }
}

pub(crate) fn parse_footer(url: &str, tail: &Piece) -> Result<Footer, Fault> {
    Footer::parse(&tail.bytes).map_err(|cause| unreadable(url, format!("is damaged: {cause}")))
}

pub(crate) fn unreadable(url: &str, cause: impl std::fmt::Display) -> Fault {
    Fault::new(
        Reason::TableUnusable,
        format!("the table's file {url:?} {cause}; restore it, or rewrite it with another engine"),
    )
}

fn too_large(url: &str, most_bytes: u64) -> Fault {
    let message = format!(
        "the table's file {url:?} needs more than {} MiB to be read; give the workers more memory",
        most_bytes >> 20
    );
    Fault::new(Reason::TableUnusable, message)
}

/// Writes entries to as many manifests as they need.
pub(crate) struct NewManifests<'a, C, F> {
    table: &'a Table<C, F>,
    folder: String,
    layout: &'a ManifestLayout,
    open: Option<ManifestWriter<'a>>,
    written: Vec<Manifest>,
}

impl<'a, C: Catalog, F: Files> NewManifests<'a, C, F> {
    pub fn new(table: &'a Table<C, F>, metadata: &Metadata, layout: &'a ManifestLayout) -> Self {
        Self { table, folder: metadata.metadata_location(), layout, open: None, written: Vec::new() }
    }

    pub async fn add(&mut self, entry: &Entry) -> Result<(), Fault> {
        let open = self.open.get_or_insert_with(|| ManifestWriter::new(self.layout));
        open.add(entry).map_err(|cause| self.table.unusable(format!("a manifest {cause}")))?;
        if open.bytes() >= MANIFEST_BYTES { self.store().await } else { Ok(()) }
    }

    pub async fn finish(mut self) -> Result<Vec<Manifest>, Fault> {
        self.store().await.map(|()| self.written)
    }

    async fn store(&mut self) -> Result<(), Fault> {
        if let Some(open) = self.open.take() {
            let (manifest, bytes) = open.finish(format!("{}/{}-m0.avro", self.folder, self.table.new_name()));
            self.table.files.create(&manifest.path, bytes.into()).await?;
            self.written.push(manifest);
        }
        Ok(())
    }
}
