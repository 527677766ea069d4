//! Deciding what becomes of each row of both sides. It reads only their digests, a bucket of keys at a time.

use std::collections::BTreeMap;

use arrow::array::{BooleanBufferBuilder, RecordBatch, UInt64Array};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use lakeql_core::adapter::{Effect, WhenMatched, batch_bytes};
use lakeql_core::{Column, ColumnType, Error, Result, VALID_TO};

use super::bounds::Bounds;
use super::buckets::{BUCKET_BYTES, Buckets};
use super::digest::{Digester, Digests};
use super::scan::{Piece, Yields, spawned};
use super::sieve::Sieve;
use super::{Keyed, only};
use crate::write::staging;

/// What becomes of the rows. Incoming ones go by their positions.
pub(super) struct Fates {
    /// The incoming rows that are written without a look at any of the table's.
    pub given: BooleanBufferBuilder,
    /// By file, the table's rows that change.
    pub hits: BTreeMap<usize, Hits>,
    pub effect: [u64; 3],
    /// The first incoming row whose key the table must not have, and has.
    pub clash: Option<u64>,
}

pub(super) struct Hits {
    /// A bit for each row up to the last that changes.
    pub rows: BooleanBufferBuilder,
    /// Those whose values go on, each with the incoming row that updates it.
    pub pairs: Vec<(u32, u32)>,
}

const INSERTED: usize = 0;
const UPDATED: usize = 1;
const DELETED: usize = 2;

impl Fates {
    pub fn effect(&self, keeps_versions: bool) -> Effect {
        let [new, changed, gone] = self.effect;
        let counts = if keeps_versions { [new + changed, changed + gone, 0] } else { self.effect };
        let [inserted, updated, deleted] = counts.map(Some);
        Effect { rows: Some(counts.iter().sum()), inserted, updated, deleted }
    }

    fn hit(&mut self, position: u64, kind: usize) -> &mut Hits {
        let (file, row) = ((position >> 32) as usize, position as u32 as usize);
        let hits =
            self.hits.entry(file).or_insert_with(|| Hits { rows: BooleanBufferBuilder::new(0), pairs: Vec::new() });
        hits.rows.resize(hits.rows.len().max(row + 1));
        hits.rows.set_bit(row, true);
        self.effect[kind] += 1;
        hits
    }
}

impl Keyed<'_> {
    /// `updates_need_old` says whether an updated row keeps any value of the one that it replaces.
    pub(super) async fn decide(&self, updates_need_old: bool) -> Result<Fates> {
        let rows = &self.commit.rows;
        let count = match rows.count {
            Some(count) => count,
            None => staging::count(&self.target.lake, rows).await?,
        };
        let count =
            u32::try_from(count).map_err(|_| Error::unsupported("a keyed load takes at most 4 billion rows"))?;
        let mut fates =
            Fates { given: BooleanBufferBuilder::new(0), hits: BTreeMap::new(), effect: [0; 3], clash: None };
        fates.given.resize(count as usize);

        let (mut incoming, bounds, sieve) = self.incoming_digests(count).await?;
        let (mut old, mut dealt) = (self.old_digests(bounds, sieve), Buckets::new(incoming.len()));
        while incoming.len() > 1
            && let Some(digests) = old.try_next().await?
        {
            deal(&mut dealt, &digests).await?;
        }
        let nothing = self.digester(&rows.columns);
        let nothing = nothing
            .digest(&RecordBatch::new_empty(Column::to_arrow_schema(&nothing.columns)), UInt64Array::new_null(0))?;
        for bucket in 0..incoming.len() {
            let new = incoming.take(bucket).await?.unwrap_or_else(|| nothing.clone());
            let old = if incoming.len() > 1 { dealt.drain(bucket) } else { old.by_ref().boxed() };
            self.decide_bucket(&Digests::of(&new), old, updates_need_old, &mut fates).await?;
        }
        Ok(fates)
    }

    async fn decide_bucket(
        &self,
        new: &Digests<'_>,
        mut old: BoxStream<'_, Result<RecordBatch>>,
        needs_old: bool,
        fates: &mut Fates,
    ) -> Result<()> {
        let (index, mut is_known) = (self.index(new), vec![false; new.positions.len()]);
        let (deletes_missing, compares) =
            (self.sync().is_some_and(|sync| sync.deletes_missing), self.compared().is_some());
        while let Some(batch) = old.try_next().await? {
            let old = Digests::of(&batch);
            for (row, &place) in old.positions.iter().enumerate() {
                let found = index.find(old.key_hash(row), |at| new.keys.value(*at as usize) == old.keys.value(row));
                let Some(at) = found.map(|at| *at as usize) else {
                    if deletes_missing {
                        fates.hit(place, DELETED);
                    }
                    continue;
                };
                is_known[at] = true;
                let (position, before, after) = (new.positions[at], old.version(row), new.version(at));
                match self.matched {
                    WhenMatched::Keep => {}
                    WhenMatched::Fail => fates.clash = Some(fates.clash.map_or(position, |first| first.min(position))),
                    WhenMatched::Delete => _ = fates.hit(place, DELETED),
                    WhenMatched::Update { .. } if new.is_deletion(at) => {
                        _ = (before <= after).then(|| fates.hit(place, DELETED))
                    }
                    WhenMatched::Update { .. }
                        if (before.is_some() && before >= after) || (compares && !new.changes(at, &old, row)) => {}
                    // A key that the table has twice is updated twice.
                    WhenMatched::Update { .. } if needs_old || fates.given.get_bit(position as usize) => {
                        fates.hit(place, UPDATED).pairs.push((place as u32, position as u32));
                    }
                    WhenMatched::Update { .. } => {
                        fates.hit(place, UPDATED);
                        fates.given.set_bit(position as usize, true);
                    }
                }
            }
        }
        for at in
            index.into_iter().map(|at| at as usize).filter(|at| self.inserts && !is_known[*at] && !new.is_deletion(*at))
        {
            fates.given.set_bit(new.positions[at] as usize, true);
            fates.effect[INSERTED] += 1;
        }
        Ok(())
    }

    /// The row that stands for each key.
    fn index(&self, rows: &Digests<'_>) -> HashTable<u32> {
        let (mut index, takes_last) = (
            HashTable::with_capacity(rows.positions.len()),
            self.commit.rows.pick.as_ref().is_some_and(|pick| pick.last),
        );
        for at in 0..rows.positions.len() {
            let is_same = |other: &u32| rows.keys.value(*other as usize) == rows.keys.value(at);
            match index.entry(rows.key_hash(at), is_same, |other| rows.key_hash(*other as usize)) {
                Entry::Vacant(entry) => _ = entry.insert(at as u32),
                Entry::Occupied(mut entry) => {
                    let order = rows.version(at).cmp(&rows.version(*entry.get() as usize));
                    if order.is_gt() || (order.is_eq() && takes_last) {
                        *entry.get_mut() = at as u32;
                    }
                }
            }
        }
        index
    }

    fn digester(&self, columns: &[Column]) -> Digester {
        Digester::new(columns, &self.commit.rows, self.keys, self.version(), self.compared().unwrap_or_default())
    }

    async fn incoming_digests(&self, count: u32) -> Result<(Buckets, Bounds, Sieve)> {
        let (digester, mut bounds) = (self.digester(&self.commit.rows.columns), Bounds::default());
        let mut rows = spawned(staging::read(&self.target.lake, &self.commit.rows, &digester.columns).await?);
        let (mut buckets, mut sieve, mut seen) = (None, Sieve::new(count as usize), 0);
        while let Some(batch) = rows.try_next().await? {
            bounds.widen(&digester.columns[..digester.keys], &batch)?;
            sieve.add(&batch.columns()[..digester.keys], batch.num_rows());
            let digests =
                digester.digest(&batch, UInt64Array::from_iter_values(seen..seen + batch.num_rows() as u64))?;
            seen += batch.num_rows() as u64;
            if seen > 0 {
                let bytes = || batch_bytes(&digests).div_ceil(seen as usize) * count as usize;
                deal(buckets.get_or_insert_with(|| Buckets::new(bytes().div_ceil(BUCKET_BYTES).max(1))), &digests)
                    .await?;
            }
        }
        Ok((buckets.unwrap_or_else(|| Buckets::new(1)), bounds, sieve))
    }

    /// Those of the table's rows that count. A row's position is that of its file, and then 32 bits of its own.
    fn old_digests(&self, bounds: Bounds, sieve: Sieve) -> BoxStream<'static, Result<RecordBatch>> {
        let Some(scan) = self.scan.as_ref().filter(|_| self.is_merge()) else {
            return futures::stream::empty().boxed();
        };
        let (digester, keeps_versions) = (self.digester(&self.target.definition.columns), self.keeps_versions());
        let end = keeps_versions.then(|| Column::new(VALID_TO, ColumnType::ZonedTimestamp(6)));
        let columns = Vec::from_iter(digester.columns.iter().cloned().chain(end));
        let all_count = self.sync().is_some_and(|sync| sync.deletes_missing);
        let (bounds, sieve) = if all_count { (Bounds::default(), None) } else { (bounds, Some(sieve)) };
        scan.read(0..scan.files.len(), &columns, bounds, Yields::Summaries, move |Piece { file, first, rows, live }| {
            let mut counts = live;
            if let Some(end) = rows.columns().last().filter(|_| keeps_versions) {
                counts = &counts & arrow::compute::is_null(end)?.values();
            }
            if let Some(sieve) = &sieve {
                counts = &counts & &sieve.passes(&rows.columns()[..digester.keys], rows.num_rows());
            }
            let first = (file as u64) << 32 | u64::from(first);
            let positions = UInt64Array::from(Vec::from_iter(counts.set_indices().map(|at| first + at as u64)));
            digester.digest(&only(&rows, counts)?, positions)
        })
    }
}

async fn deal(buckets: &mut Buckets, batch: &RecordBatch) -> Result<()> {
    let (digests, count) = (Digests::of(batch), buckets.len());
    // The index goes by the hash's lowest and highest bits.
    buckets.deal(batch, |at| (digests.key_hash(at) >> 28) as usize % (1 << 28) % count).await
}
