//! The counts of one block of draws of many studies, from panels of bits.
//!
//! Words of bits would cost a step for each study and k. Here a draw is counted once, at the
//! largest k at which it has an event, and `close` carries it down to every smaller k.

use std::ops::Range;

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::TILE;
use super::events::{BY_K, CLASSES, NEG, NON_NULL, NULL, POS, Query};
use super::ledger::Ledger;
use super::panels::{Entry, Line, PANEL, PLACES, Panel, by_study};
use crate::simd::LANES;

/// The draws in which each of these is exactly n, for one class of `beta`.
#[derive(Clone, Copy, Default)]
struct Totals {
    pos: u32,
    neg: u32,
    null: u32,
    /// The larger of `pos` and `neg`.
    non_null: u32,
    /// The largest of all three.
    overall: u32,
}

pub struct Histograms<'a> {
    query: &'a Query,
    /// For each n, the number of ks up to it.
    reached: Vec<u32>,
    /// For each n, and for `beta` null, pos and neg.
    totals: Vec<[Totals; 3]>,
    /// The panels that hold the originals.
    credited: Range<usize>,
    /// (credited panel, k): the draws in which a study's sign reaches that k and no larger one.
    credits: Vec<Line>,
    /// The draws since `credits` was empty.
    pending: usize,
    /// Those of one tile.
    entries: Box<[Entry; PLACES]>,
    /// In the query's layout.
    table: Vec<u32>,
    /// If set, it takes `cond` for every study, and the query should ask for none.
    pub ledger: Option<Ledger>,
}

impl<'a> Histograms<'a> {
    pub fn new(query: &'a Query) -> Self {
        let credited = query.originals.start / PANEL..query.originals.end.div_ceil(PANEL);
        let reached = |n| query.ks.partition_point(|&k| k <= n) as u32;
        Self {
            query,
            reached: (0..=query.studies).map(reached).collect(),
            totals: vec![Default::default(); query.studies + 1],
            credits: vec![Line::default(); credited.len() * query.ks.len()],
            credited,
            pending: 0,
            entries: Box::new([Entry::default(); _]),
            table: vec![0; query.cond().end],
            ledger: None,
        }
    }

    /// Counts the first `draws` of a tile. `generative` is `beta` and `beta_new`.
    #[simd]
    #[inline(never)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        panels: &[Panel],
        generative: &[Panel; 2],
        draws: usize,
    ) {
        self.add_classes(simd, panels, generative, draws);
        let [pos, neg] = [POS, NEG].map(
            #[inline(always)]
            |sign| totals(simd, panels, sign, draws),
        );
        let (pos, neg) = (&pos[..draws], &neg[..draws]);
        self.add_totals(pos, neg, &generative[0]);

        let entries = list_entries([pos, neg], &self.reached, &mut self.entries);
        if let Some(ledger) = &mut self.ledger {
            ledger.add(panels, entries);
        }
        let tables = self.credits.chunks_mut(self.query.ks.len().max(1));
        for (lines, panel) in tables.zip(&panels[self.credited.clone()]) {
            for &entry in entries {
                lines[entry.row()].add(simd, panel.word(entry));
            }
        }
        self.pending += draws;
        if self.pending + TILE > Line::MOST {
            self.flush(simd);
        }
    }

    /// Counts the pos and the neg draws of each effect.
    #[inline(always)]
    fn add_classes<S: Simd>(
        &mut self,
        simd: S,
        panels: &[Panel],
        generative: &[Panel; 2],
        draws: usize,
    ) {
        self.table[Query::DRAWS] += draws as u32;
        for sign in [POS, NEG] {
            let effects = self.table[Query::GENERATIVE].chunks_mut(CLASSES.len());
            for (counts, panel) in effects.zip(generative) {
                counts[sign] += panel.signs[sign][..draws].iter().sum::<u32>();
            }
            let studies = self.query.studies;
            let counts = &mut self.table[self.query.by_study()][sign * studies..][..studies];
            for (counts, panel) in counts.chunks_mut(PANEL).zip(panels) {
                let found = by_study(simd, &panel.signs[sign][..draws]);
                counts.iter_mut().zip(found).for_each(|(count, found)| *count += found);
            }
        }
    }

    /// `pos` and `neg` are the numbers of such studies in each draw.
    #[inline(always)]
    fn add_totals(&mut self, pos: &[u32], neg: &[u32], beta: &Panel) {
        let draws = || pos.iter().zip(neg);
        let specific: u32 = draws().map(|(pos, neg)| u32::from(pos + neg == 1)).sum();
        let opposite: u32 = draws().map(|(&pos, &neg)| u32::from(pos.min(neg) > 0)).sum();
        self.table[Query::PATTERNS.start] += specific;
        self.table[Query::PATTERNS.start + 1] += opposite;

        let totals = &mut self.totals[..];
        let studies = totals.len() - 1;
        let kinds = beta.signs[POS].iter().zip(&beta.signs[NEG]).map(|(pos, neg)| pos + 2 * neg);
        for ((&pos, &neg), kind) in draws().zip(kinds) {
            let (pos, neg, kind) = (pos as usize, neg as usize, kind as usize);
            let null = studies - pos - neg;
            totals[pos][kind].pos += 1;
            totals[neg][kind].neg += 1;
            totals[null][kind].null += 1;
            totals[pos.max(neg)][kind].non_null += 1;
            totals[pos.max(neg).max(null)][kind].overall += 1;
        }
    }

    /// Moves `credits` into `cond`, each at its own k and at every smaller one.
    #[inline(always)]
    fn flush<S: Simd>(&mut self, simd: S) {
        let Query { ks, originals, .. } = self.query;
        let cond = &mut self.table[self.query.cond()];
        for (lines, panel) in self.credits.chunks_mut(ks.len().max(1)).zip(self.credited.clone()) {
            let first = originals.start.max(panel * PANEL);
            let end = originals.end.min((panel + 1) * PANEL);
            let mut running = [u32x16::splat(simd, 0); PANEL / LANES];
            for (line, row) in lines.iter_mut().zip(cond.chunks_mut(originals.len().max(1))).rev() {
                let [low, high] = std::mem::take(line).halves(simd);
                running = [running[0] + low, running[1] + high];
                let found = [*running[0], *running[1]];
                let counts = &mut row[first - originals.start..end - originals.start];
                for (count, found) in counts.iter_mut().zip(&found.as_flattened()[first % PANEL..])
                {
                    *count += found;
                }
            }
        }
        self.pending = 0;
    }

    /// Ends the block: swaps its counts into `table`, and starts an empty one.
    #[simd]
    #[inline(never)]
    pub fn close<S: Simd>(&mut self, simd: S, table: &mut Vec<u32>) {
        self.flush(simd);
        std::mem::swap(&mut self.table, table);
        self.table.fill(0);

        let (query, draws) = (self.query, table[Query::DRAWS]);
        for classes in table[Query::GENERATIVE].chunks_mut(CLASSES.len()) {
            complete(classes, draws);
        }
        complete(&mut table[query.by_study()], draws);

        let by_k = table[query.by_k()].as_chunks_mut::<{ BY_K.len() }>().0;
        let mut at_least = [0; BY_K.len()];
        for (totals, &reached) in self.totals.iter_mut().zip(&self.reached).rev() {
            let exactly = agreement(std::mem::take(totals));
            at_least.iter_mut().zip(exactly).for_each(|(count, draws)| *count += draws);
            if let Some(row) = reached.checked_sub(1) {
                by_k[row as usize] = at_least;
            }
        }
    }
}

/// The number of studies of one sign in each draw.
#[inline(always)]
fn totals<S: Simd>(simd: S, panels: &[Panel], sign: usize, draws: usize) -> [u32; TILE] {
    let mut totals = [0; TILE];
    for panel in panels {
        let words = panel.signs[sign].as_chunks::<LANES>().0.iter().take(draws.div_ceil(LANES));
        for (total, words) in totals.as_chunks_mut().0.iter_mut().zip(words) {
            let found = u32x16::load_array_ref(simd, words).count_ones();
            *total = *(u32x16::load_array_ref(simd, total) + found);
        }
    }
    totals
}

/// Lists each sign of each draw whose total reaches a k.
#[inline(always)]
fn list_entries<'e>(
    totals: [&[u32]; 2],
    reached: &[u32],
    entries: &'e mut [Entry; PLACES],
) -> &'e [Entry] {
    let mut listed = 0;
    for (sign, totals) in totals.into_iter().enumerate() {
        for (draw, &total) in totals.iter().enumerate() {
            // Writing always, and keeping sometimes, avoids a branch that cannot be foreseen.
            let rows = reached[total as usize];
            entries[listed] = Entry::new(rows.wrapping_sub(1), sign, draw);
            listed += usize::from(rows > 0);
        }
    }
    &entries[..listed]
}

/// Fills in `null` and `non_null` in a table of (class, effect).
#[inline(always)]
fn complete(classes: &mut [u32], draws: u32) {
    let effects = classes.len() / CLASSES.len();
    for effect in 0..effects {
        let non_null = classes[POS * effects + effect] + classes[NEG * effects + effect];
        classes[NON_NULL * effects + effect] = non_null;
        classes[NULL * effects + effect] = draws - non_null;
    }
}

/// The twin of `events::agreement`, from the totals where `beta` is null, pos and neg.
fn agreement([null, pos, neg]: [Totals; 3]) -> [u32; BY_K.len()] {
    let val_overall = pos.pos + neg.neg + null.null;
    [
        neg.pos + null.pos + pos.pos,
        neg.neg + null.neg + pos.neg,
        neg.null + null.null + pos.null,
        neg.non_null + null.non_null + pos.non_null,
        neg.overall + null.overall + pos.overall,
        pos.pos,
        neg.neg,
        null.null,
        pos.pos + neg.neg,
        val_overall,
        val_overall,
        pos.pos,
        neg.neg,
        null.null,
    ]
}
