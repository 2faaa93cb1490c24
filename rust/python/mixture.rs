//! Bindings of the mixture analysis. `_mixture/kernel.py` makes their arguments.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, dispatch};
use ndarray::{Array, Array2, ArrayView2, Dimension};
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArray3,
};
use pyo3::prelude::*;

use super::sampler::LEAST_MCSE;
use super::support::{Matrix, Vector, interruptible, level, require};
use crate::mixture::effects::Effect;
use crate::mixture::gaussians::Gaussians;
use crate::mixture::singles::Singles;
use crate::mixture::slabs::Given;
use crate::mixture::subsets::Subsets;
use crate::mixture::tally::{BY_K, BY_TRIPLET};
use crate::mixture::{self, effects, events, evidence, learning};
use crate::simd::LANES;
use crate::threads;

/// A call's triplets are cut into this many jobs whatever the threads, so that sums over them
/// keep their digits.
const JOBS: usize = 24;

type Cube<'py> = Bound<'py, PyArray3<f64>>;

/// The fields are those of `mixture::triplet::Batch`.
#[derive(FromPyObject)]
struct Batch<'py> {
    starts: PyReadonlyArray1<'py, i64>,
    unit: PyReadonlyArray1<'py, f64>,
    estimate: PyReadonlyArray1<'py, f64>,
    se: PyReadonlyArray1<'py, f64>,
    study: PyReadonlyArray1<'py, i64>,
    in_prior: PyReadonlyArray1<'py, i64>,
    correlation: Option<PyReadonlyArray2<'py, f64>>,
}

impl Batch<'_> {
    /// The prior has `known` studies. Also returns the most studies that a triplet has.
    fn checked(&self, known: usize) -> PyResult<(mixture::triplet::Batch<'_>, usize)> {
        let batch = mixture::triplet::Batch {
            starts: self.starts.as_slice()?,
            unit: self.unit.as_slice()?,
            estimate: self.estimate.as_slice()?,
            se: self.se.as_slice()?,
            study: self.study.as_slice()?,
            in_prior: self.in_prior.as_slice()?,
            correlation: self.correlation.as_ref().map(|matrix| matrix.as_array()),
        };
        let (entries, labels) = (batch.study.len(), batch.in_prior.len());
        let below = |positions: &[i64], end| positions.iter().all(|&i| (i as usize) < end);
        require(batch.starts.len() == batch.triplets() + 1, "a unit for each triplet")?;
        let ascending = batch.starts.is_sorted_by(|start, next| start < next);
        require(ascending && below(batch.starts, entries + 1), "ascending starts")?;
        require(batch.estimate.len() == entries && batch.se.len() == entries, "equal columns")?;
        require(below(batch.study, labels) && below(batch.in_prior, known), "known studies")?;
        let square = |matrix: ArrayView2<f64>| matrix.dim() == (labels, labels);
        require(batch.correlation.is_none_or(square), "a correlation for each pair of studies")?;
        let most = batch.starts.windows(2).map(|span| (span[1] - span[0]) as usize).max();
        Ok((batch, most.unwrap_or(0)))
    }
}

#[derive(FromPyObject)]
struct Components<'py> {
    null_weight: f64,
    /// (component, study, study)
    covariance: PyReadonlyArray3<'py, f64>,
    gaussian_weight: PyReadonlyArray1<'py, f64>,
    single_sd: PyReadonlyArray1<'py, f64>,
    /// (study, scale)
    single_weight: PyReadonlyArray2<'py, f64>,
    slab_mean: PyReadonlyArray1<'py, f64>,
    slab_sd: PyReadonlyArray1<'py, f64>,
    slab_outside_share: PyReadonlyArray1<'py, f64>,
    /// (slab, level)
    slab_levels: PyReadonlyArray2<'py, f64>,
    /// (size, slab)
    subset_weight: PyReadonlyArray2<'py, f64>,
}

fn gaussians(
    covariance: &PyReadonlyArray3<f64>,
    weight: &PyReadonlyArray1<f64>,
) -> PyResult<Gaussians> {
    let (covariance, weight) = (covariance.as_array(), weight.as_array());
    let (count, rows, columns) = covariance.dim();
    require(count == weight.len() && rows == columns, "a square covariance for each weight")?;
    Ok(Gaussians::new(covariance, weight))
}

impl Components<'_> {
    fn with<'a>(
        &self,
        batch: &'a Batch,
    ) -> PyResult<(mixture::Prior, mixture::triplet::Batch<'a>)> {
        let gaussians = gaussians(&self.covariance, &self.gaussian_weight)?;
        let (batch, most) = batch.checked(gaussians.studies)?;
        let (single_sd, single_weight) = (self.single_sd.as_array(), self.single_weight.as_array());
        let fitting = single_weight.dim() == (gaussians.studies, single_sd.len());
        require(fitting && single_sd.len() <= LANES, "a weight for each study and few scales")?;
        let slabs = Given {
            mean: self.slab_mean.as_array(),
            sd: self.slab_sd.as_array(),
            outside_share: self.slab_outside_share.as_array(),
            levels: self.slab_levels.as_array(),
        };
        let subset_weight = self.subset_weight.as_array();
        let (sizes, count) = subset_weight.dim();
        let each = [slabs.mean.len(), slabs.sd.len(), slabs.outside_share.len()] == [count; 3];
        require(sizes > 0 && each, "a weight for each slab")?;
        require(slabs.levels.nrows() == count && slabs.levels.ncols() > 0, "levels for each slab")?;
        let prior = mixture::Prior {
            null_weight: self.null_weight,
            gaussians,
            singles: Singles::new(single_sd, single_weight, sizes - 1),
            subsets: Subsets::new(slabs, subset_weight, most),
        };
        Ok((prior, batch))
    }
}

/// Runs `work` on each job's triplets without the GIL. After Ctrl-C the jobs stop early.
fn in_jobs<R: Send>(
    py: Python,
    triplets: usize,
    threads: usize,
    work: impl Fn(Level, Range<usize>, &AtomicBool) -> R + Sync,
) -> PyResult<Vec<R>> {
    let (level, jobs) = (level()?, JOBS.min(triplets).max(1));
    let own = |job: usize| job * triplets / jobs..(job + 1) * triplets / jobs;
    interruptible(py, |cancelled| {
        threads::map(threads, jobs, |job| work(level, own(job), cancelled))
    })
}

fn until(cancelled: &AtomicBool, triplets: Range<usize>) -> impl Iterator<Item = usize> {
    triplets.take_while(|_| !cancelled.load(Ordering::Relaxed))
}

fn summed<'a, D: Dimension + 'a>(parts: impl Iterator<Item = &'a Array<f64, D>>) -> Array<f64, D> {
    parts.cloned().reduce(|total, part| total + part).unwrap_or_default()
}

/// The fields are those of `learning::Likelihoods`.
#[derive(IntoPyObject)]
struct Likelihoods<'py> {
    log_unit: Vector<'py, f64>,
    /// (candidate, triplet)
    relative: Matrix<'py, f32>,
}

#[pyfunction]
fn mixture_likelihoods<'py>(
    py: Python<'py>,
    batch: Batch,
    components: Components,
    kinds: PyReadonlyArray2<f64>,
    threads: usize,
) -> PyResult<Likelihoods<'py>> {
    let ((prior, batch), kinds) = (components.with(&batch)?, kinds.as_array());
    require(kinds.ncols() == prior.subsets.slabs, "a share of each slab")?;
    let parts = in_jobs(py, batch.triplets(), threads, |level, own, cancelled| {
        let own = &mut until(cancelled, own);
        dispatch!(level, simd => learning::likelihoods(simd, &prior, kinds, &batch, own))
    })?;
    let candidates = learning::candidates(&prior, kinds.nrows());
    let relative = PyArray2::zeros(py, (candidates, batch.triplets()), false);
    let (mut table, mut first) = (relative.readwrite(), 0);
    // A few triplets at a time are turned, so that they stay in the cache.
    for tile in parts.iter().flat_map(|part| part.relative.chunks(LANES * candidates)) {
        let count = tile.len() / candidates;
        for (candidate, row) in table.as_slice_mut()?.chunks_exact_mut(batch.triplets()).enumerate()
        {
            for (triplet, cell) in row[first..first + count].iter_mut().enumerate() {
                *cell = tile[triplet * candidates + candidate];
            }
        }
        first += count;
    }
    drop(table);
    Ok(Likelihoods {
        log_unit: PyArray1::from_iter(py, parts.iter().flat_map(|part| part.log_unit.clone())),
        relative,
    })
}

/// The fields are those of `learning::LevelScores`.
#[derive(IntoPyObject)]
struct LevelScores<'py> {
    score: Matrix<'py, f64>,
    information: Matrix<'py, f64>,
}

#[pyfunction]
fn mixture_level_scores<'py>(
    py: Python<'py>,
    batch: Batch,
    sample_weight: PyReadonlyArray1<f64>,
    components: Components,
    threads: usize,
) -> PyResult<LevelScores<'py>> {
    let ((prior, batch), weight) = (components.with(&batch)?, sample_weight.as_slice()?);
    require(weight.len() == batch.triplets(), "a weight for each triplet")?;
    let levels = components.slab_levels.as_array().ncols();
    let parts = in_jobs(py, batch.triplets(), threads, |level, own, cancelled| {
        let own = &mut until(cancelled, own);
        dispatch!(level, simd => learning::level_scores(simd, &prior, levels, &batch, weight, own))
    })?;
    Ok(LevelScores {
        score: summed(parts.iter().map(|part| &part.score)).into_pyarray(py),
        information: summed(parts.iter().map(|part| &part.information)).into_pyarray(py),
    })
}

/// The fields are those of `learning::Moments`.
#[derive(IntoPyObject)]
struct Moments<'py> {
    log_likelihood: Vector<'py, f64>,
    mass: Vector<'py, f64>,
    observed: Cube<'py>,
    expected: Cube<'py>,
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "Python passes them by name")]
fn mixture_moments<'py>(
    py: Python<'py>,
    batch: Batch,
    sample_weight: PyReadonlyArray1<f64>,
    log_others: PyReadonlyArray1<f64>,
    covariance: PyReadonlyArray3<f64>,
    weight: PyReadonlyArray1<f64>,
    of_errors: bool,
    threads: usize,
) -> PyResult<Moments<'py>> {
    let prior = gaussians(&covariance, &weight)?;
    let (batch, _) = batch.checked(prior.studies)?;
    let sample = learning::Sample {
        batch,
        weight: sample_weight.as_slice()?,
        log_others: log_others.as_slice()?,
    };
    let each = [sample.weight, sample.log_others].iter().all(|v| v.len() == batch.triplets());
    require(each, "a weight and a likelihood for each triplet")?;
    let parts = in_jobs(py, batch.triplets(), threads, |level, own, cancelled| {
        let own = &mut until(cancelled, own);
        dispatch!(level, simd => learning::moments(simd, &prior, &sample, of_errors, own))
    })?;
    Ok(Moments {
        log_likelihood: PyArray1::from_iter(
            py,
            parts.iter().flat_map(|part| part.log_likelihood.clone()),
        ),
        mass: summed(parts.iter().map(|part| &part.mass)).into_pyarray(py),
        observed: summed(parts.iter().map(|part| &part.observed)).into_pyarray(py),
        expected: summed(parts.iter().map(|part| &part.expected)).into_pyarray(py),
    })
}

/// The fields are those of `events::Request`.
#[derive(FromPyObject)]
struct Request<'py> {
    seeds: PyReadonlyArray1<'py, u64>,
    eps: PyReadonlyArray1<'py, f64>,
    k: PyReadonlyArray2<'py, i64>,
    original: Option<usize>,
    mcse: f64,
    sharing: bool,
}

/// Each event is (triplet, k), or (triplet, 1) if it has no k.
#[derive(IntoPyObject)]
struct Scores<'py> {
    value: HashMap<&'static str, Matrix<'py, f64>>,
    mcse: HashMap<&'static str, Matrix<'py, f64>>,
    draws: Vector<'py, f64>,
    several_effects: Vector<'py, f64>,
    both: Matrix<'py, f64>,
    row: Matrix<'py, f64>,
}

#[pyfunction]
fn mixture_scores<'py>(
    py: Python<'py>,
    batch: Batch,
    components: Components,
    request: Request,
    threads: usize,
) -> PyResult<Scores<'py>> {
    let (prior, batch) = components.with(&batch)?;
    let (triplets, ks) = request.k.as_array().dim();
    let request = events::Request {
        seeds: request.seeds.as_slice()?,
        eps: request.eps.as_slice()?,
        ks: request.k.as_slice()?,
        original: request.original,
        mcse: request.mcse,
        sharing: request.sharing,
    };
    let each = [triplets, request.seeds.len(), request.eps.len()] == [batch.triplets(); 3];
    require(each, "a seed, an eps and a k for each triplet")?;
    require(request.mcse >= LEAST_MCSE, "an mcse of at least 1e-4")?;
    let parts = in_jobs(py, triplets, threads, |level, own, cancelled| {
        let own = &mut until(cancelled, own);
        dispatch!(level, simd => events::score(simd, &prior, &batch, &request, own))
    })?;
    let by_name = |of_part: fn(&events::Scores) -> &[f64]| {
        let table = parts.iter().map(of_part).collect::<Vec<_>>().concat();
        let width = BY_TRIPLET.len() + BY_K.len() * ks;
        let column = |first: usize, count: usize| {
            let cell =
                |(triplet, k): (usize, usize)| table[triplet * width + first + k * BY_K.len()];
            Array2::from_shape_fn((triplets, count), cell).into_pyarray(py)
        };
        let by_triplet = BY_TRIPLET.iter().enumerate().map(|(i, &name)| (name, column(i, 1)));
        let by_k =
            BY_K.iter().enumerate().map(|(i, &name)| (name, column(BY_TRIPLET.len() + i, ks)));
        by_triplet.chain(by_k).collect()
    };
    Ok(Scores {
        value: by_name(|part| &part.value),
        mcse: by_name(|part| &part.mcse),
        draws: PyArray1::from_iter(py, parts.iter().flat_map(|part| part.draws.clone())),
        several_effects: PyArray1::from_iter(
            py,
            parts.iter().flat_map(|part| part.several_effects.clone()),
        ),
        both: summed(parts.iter().map(|part| &part.both)).into_pyarray(py),
        row: summed(parts.iter().map(|part| &part.row)).into_pyarray(py),
    })
}

/// The fields are those of `Effect`, with a value for each entry.
#[derive(IntoPyObject)]
struct Effects<'py> {
    mean: Vector<'py, f64>,
    sd: Vector<'py, f64>,
    lower: Vector<'py, f64>,
    upper: Vector<'py, f64>,
    lfsr: Vector<'py, f64>,
    pos: Vector<'py, f64>,
    neg: Vector<'py, f64>,
}

#[pyfunction]
fn mixture_effects<'py>(
    py: Python<'py>,
    batch: Batch,
    components: Components,
    eps: PyReadonlyArray1<f64>,
    threads: usize,
) -> PyResult<Effects<'py>> {
    let ((prior, batch), eps) = (components.with(&batch)?, eps.as_slice()?);
    require(eps.len() == batch.triplets(), "an eps for each triplet")?;
    let parts = in_jobs(py, batch.triplets(), threads, |level, own, cancelled| {
        let own = &mut until(cancelled, own);
        dispatch!(level, simd => effects::effects(simd, &prior, &batch, eps, own))
    })?;
    let field = |get: fn(&Effect) -> f64| PyArray1::from_iter(py, parts.iter().flatten().map(get));
    Ok(Effects {
        mean: field(|effect| effect.mean),
        sd: field(|effect| effect.sd),
        lower: field(|effect| effect.lower),
        upper: field(|effect| effect.upper),
        lfsr: field(|effect| effect.lfsr),
        pos: field(|effect| effect.pos),
        neg: field(|effect| effect.neg),
    })
}

#[pyfunction]
fn mixture_log_bayes_factors<'py>(
    py: Python<'py>,
    batch: Batch,
    components: Components,
    threads: usize,
) -> PyResult<Vector<'py, f64>> {
    let (prior, batch) = components.with(&batch)?;
    let parts = in_jobs(py, batch.triplets(), threads, |level, own, cancelled| {
        let own = &mut until(cancelled, own);
        dispatch!(level, simd => evidence::log_bayes_factors(simd, &prior, &batch, own))
    })?;
    Ok(parts.concat().into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("WIDEST_ERROR", mixture::triplet::WIDEST_ERROR)?;
    module.add_function(wrap_pyfunction!(mixture_likelihoods, module)?)?;
    module.add_function(wrap_pyfunction!(mixture_level_scores, module)?)?;
    module.add_function(wrap_pyfunction!(mixture_moments, module)?)?;
    module.add_function(wrap_pyfunction!(mixture_log_bayes_factors, module)?)?;
    module.add_function(wrap_pyfunction!(mixture_scores, module)?)?;
    module.add_function(wrap_pyfunction!(mixture_effects, module)?)
}
