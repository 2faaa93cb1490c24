//! The `replicability._core` module. Its types are declared in `_core.pyi`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use ndarray::{Array2, Array3, ArrayView3, Axis};
use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArray3,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::counting::WORD;
use crate::counting::classify::Float;
use crate::counting::draws::{self, Draws};
use crate::counting::events::{BY_K, CLASSES, Given, Query};
use crate::counting::moments::{Dependence, MAX_DRAWS};
use crate::counting::total::MAX_STUDIES;
use crate::reduction::{Design, FLAWS, Fit};
use crate::sampler::fused::{self, STATUSES};
use crate::sampler::mixture::{Component, Mixture};
use crate::sampler::subsets::Subsets;
use crate::sampler::{self, Analysis, Prior, Study, Triplet};
use crate::simd::{self, LANES};
use crate::threads;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

fn require(condition: bool, what: &str) -> PyResult<()> {
    if condition { Ok(()) } else { Err(PyValueError::new_err(format!("Expected {what}."))) }
}

fn level() -> PyResult<fearless_simd::Level> {
    simd::selected().map_err(PyValueError::new_err)
}

/// Runs `work` without the GIL, and raises its flag when a signal such as Ctrl-C arrives.
fn interruptible<R: Send>(py: Python, work: impl FnOnce(&AtomicBool) -> R + Send) -> PyResult<R> {
    let cancelled = AtomicBool::new(false);
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            let flag = &cancelled;
            std::thread::Builder::new()
                .spawn_scoped(scope, move || sender.send(work(flag)).is_ok())?;
            loop {
                match receiver.recv_timeout(Duration::from_millis(50)) {
                    Ok(result) => return Ok(result),
                    Err(mpsc::RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())
                        .inspect_err(|_| cancelled.store(true, Ordering::Relaxed))?,
                    Err(error) => return Err(PyValueError::new_err(error.to_string())),
                }
            }
        })
    })
}

#[pyfunction]
fn instruction_sets() -> Vec<&'static str> {
    simd::available().into_iter().map(|(name, _)| name).collect()
}

#[derive(FromPyObject)]
struct Arrays<'py, T: Element>(
    PyReadonlyArray3<'py, T>,
    Option<PyReadonlyArray3<'py, T>>,
    Option<PyReadonlyArray3<'py, T>>,
);

#[derive(FromPyObject)]
enum AnyArrays<'py> {
    Double(Arrays<'py, f64>),
    Single(Arrays<'py, f32>),
}

impl<T: Element + Float> Arrays<'_, T> {
    fn draws(&self) -> PyResult<Draws<'_, T>> {
        let studies = self.0.as_array();
        let [beta, beta_new] = [&self.1, &self.2].map(|array| array.as_ref().map(|a| a.as_array()));
        let (chains, length, count) = studies.dim();
        let matches = |array: &ArrayView3<T>| array.dim() == (chains, length, 1);
        require(beta.iter().chain(&beta_new).all(matches), "one beta for each draw")?;
        require((1..=MAX_DRAWS).contains(&(chains * length)), "between 1 and 2^32 - 1 draws")?;
        require((1..=MAX_STUDIES).contains(&count), "between 1 and 2^20 - 1 studies")?;
        Ok(Draws { studies, beta, beta_new })
    }

    fn studies(&self) -> usize {
        self.0.as_array().len_of(Axis(2))
    }
}

#[pyfunction]
fn count<'py>(
    py: Python<'py>,
    arrays: AnyArrays<'py>,
    eps: f64,
    ks: Vec<usize>,
    originals: (usize, usize),
    independent: bool,
    threads: usize,
) -> PyResult<Option<(Vector<'py, f64>, Vector<'py, f64>)>> {
    let studies = match &arrays {
        AnyArrays::Double(arrays) => arrays.studies(),
        AnyArrays::Single(arrays) => arrays.studies(),
    };
    require(ks.is_sorted() && ks.iter().all(|k| (1..=studies).contains(k)), "ascending k up to S")?;
    require(originals.0 <= originals.1 && originals.1 <= studies, "originals among the studies")?;
    let query = Query { studies, ks, originals: originals.0..originals.1 };
    let dependence = if independent { Dependence::Independent } else { Dependence::Chain };
    let level = level()?;
    let shares = match &arrays {
        AnyArrays::Double(arrays) => {
            let draws = arrays.draws()?;
            py.detach(|| draws::count(level, &draws, eps, &query, dependence, threads))
        }
        AnyArrays::Single(arrays) => {
            let draws = arrays.draws()?;
            py.detach(|| draws::count(level, &draws, eps as f32, &query, dependence, threads))
        }
    };
    Ok(shares.map(|shares| (shares.value.into_pyarray(py), shares.mcse.into_pyarray(py))))
}

/// Regresses rows of `y` on rows of `x`, as `pairs` matches them, within each group of columns.
/// Returns (field, pair and group): the flaw, then `studies.STATISTICS`.
#[pyfunction]
fn regress<'py>(
    py: Python<'py>,
    matrices: (PyReadonlyArray2<f64>, PyReadonlyArray2<f64>),
    pairs: Vec<(usize, usize)>,
    groups: (PyReadonlyArray1<u32>, u32),
    covariates: Vec<PyReadonlyArray1<f64>>,
    robust: bool,
    threads: usize,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let covariates: Vec<_> = covariates.iter().map(|c| c.as_slice()).collect::<Result<_, _>>()?;
    let (codes, groups) = (groups.0.as_slice()?, groups.1);
    let (x, y) = (matrices.0.as_array(), matrices.1.as_array());
    let [x, y]: [Vec<_>; 2] =
        [&x, &y].map(|m| m.rows().into_iter().filter_map(|row| row.to_slice()).collect());
    let pairs: Option<Vec<_>> =
        pairs.iter().map(|&(i, j)| Some((*x.get(i)?, *y.get(j)?))).collect();
    require(pairs.is_some(), "pairs of contiguous rows")?;
    let equal = x.iter().chain(&y).chain(&covariates).all(|c| c.len() == codes.len());
    require(equal && u32::try_from(codes.len()).is_ok(), "equal columns of under 2^32 rows")?;
    let level = level()?;
    let fits = py.detach(|| {
        let design = Design::new(codes, groups as usize, covariates, robust);
        design.fit(level, &pairs.unwrap_or_default(), threads.max(1))
    });
    let fields =
        |f: &Fit| [f.flaw.into(), f.estimate, f.se, f.df, f.n, f.mean_x, f.mean_y, f.sigma, f.sd_x];
    Ok(Array2::from_shape_fn((9, fits.len()), |(i, study)| fields(&fits[study])[i])
        .into_pyarray(py))
}

/// Triplets as `engines.problems` lays them out.
#[derive(FromPyObject)]
struct Problems<'py> {
    starts: PyReadonlyArray1<'py, i64>,
    seeds: PyReadonlyArray1<'py, u64>,
    priors: PyReadonlyArray2<'py, f64>,
    keys: PyReadonlyArray1<'py, u64>,
    labels: PyReadonlyArray1<'py, i64>,
    correlation: Option<PyReadonlyArray2<'py, f64>>,
    studies: PyReadonlyArray2<'py, f64>,
}

impl Problems<'_> {
    fn studies(&self) -> PyResult<Vec<Study>> {
        let (keys, table) = (self.keys.as_slice()?, self.studies.as_array());
        require(table.dim() == (keys.len(), 7), "seven numbers for each study")?;
        let labels = self.labels.as_slice()?;
        require(labels.len() == keys.len(), "a label for each study")?;
        if let Some(correlation) = &self.correlation {
            let (rows, columns) = correlation.as_array().dim();
            self.require_labels(rows.min(columns))?;
        }
        let studies = keys.iter().zip(labels).zip(table.rows()).map(|((&key, &label), row)| {
            let [estimate, se, df, n, mean_x, mean_y, sigma] = std::array::from_fn(|i| row[i]);
            Study { key, label: label as usize, estimate, se, df, n, mean_x, mean_y, sigma }
        });
        Ok(studies.collect())
    }

    fn require_labels(&self, known: usize) -> PyResult<()> {
        require(
            self.labels.as_slice()?.iter().all(|&label| (label as usize) < known),
            "known labels",
        )
    }

    fn triplets<'a>(&'a self, studies: &'a [Study]) -> PyResult<Vec<Triplet<'a>>> {
        let (starts, seeds) = (self.starts.as_slice()?, self.seeds.as_slice()?);
        let priors = self.priors.as_array();
        require(starts.len() == seeds.len() + 1, "a seed for each triplet")?;
        require(priors.dim() == (seeds.len(), 10), "ten prior numbers for each triplet")?;
        let triplet = |((span, &seed), row): ((&[i64], _), ndarray::ArrayView1<f64>)| {
            let studies = studies.get(span[0] as usize..span[1] as usize).unwrap_or_default();
            require((1..=MAX_STUDIES).contains(&studies.len()), "studies in each triplet")?;
            let [beta, tau_beta, nuisance @ ..]: [Prior; 5] =
                std::array::from_fn(|i| Prior { loc: row[2 * i], scale: row[2 * i + 1] });
            let nuisance = (!studies[0].sigma.is_nan()).then_some(nuisance);
            let error_correlation = self.correlation.as_ref().map(|matrix| matrix.as_array());
            Ok(Triplet { studies, seed, beta, tau_beta, nuisance, error_correlation })
        };
        starts.windows(2).zip(seeds).zip(priors.rows()).map(triplet).collect()
    }
}

/// A mixture prior as `mixture.py` lays it out.
#[derive(FromPyObject)]
struct Components<'py> {
    patterns: PyReadonlyArray2<'py, f64>,
    table: PyReadonlyArray2<'py, f64>,
    slabs: PyReadonlyArray2<'py, f64>,
    kinds: PyReadonlyArray2<'py, f64>,
    subset_weights: PyReadonlyArray2<'py, f64>,
}

impl Components<'_> {
    fn mixture(&self, problems: &Problems) -> PyResult<Mixture<'_>> {
        let (patterns, table) = (self.patterns.as_array(), self.table.as_array());
        problems.require_labels(patterns.ncols())?;
        require(table.ncols() == 5, "five numbers for each component")?;
        let components = table.rows().into_iter().map(|row| Component {
            own_sd: row[0],
            pattern: row[1] as usize,
            amplitude_sd: row[2],
            class: row[3] as usize,
            log_weight: row[4],
        });
        let components: Vec<_> = components.collect();
        require(components.iter().all(|c| c.pattern < patterns.nrows()), "known patterns")?;
        let [slabs, kinds, weights] =
            [&self.slabs, &self.kinds, &self.subset_weights].map(|array| array.as_array());
        require(slabs.ncols() == 2, "a mean and an SD for each slab")?;
        require(
            kinds.dim() == (weights.nrows(), slabs.nrows()),
            "a weight for each kind and slab",
        )?;
        require(weights.ncols() > patterns.ncols(), "a weight for each size of subset")?;
        Ok(Mixture { patterns, components, subsets: Subsets::new(slabs, kinds, weights) })
    }
}

/// As (triplet, class).
#[pyfunction]
fn class_masses<'py>(
    py: Python<'py>,
    problems: Problems,
    components: Components,
    threads: usize,
) -> PyResult<Vector<'py, f64>> {
    let (studies, mixture) = (problems.studies()?, components.mixture(&problems)?);
    let triplets = problems.triplets(&studies)?;
    let level = level()?;
    let classes = mixture.components.iter().map(|c| c.class + 1).max().unwrap_or(0);
    let masses = interruptible(py, |cancelled| {
        threads::map(threads, triplets.len(), |index| match cancelled.load(Ordering::Relaxed) {
            false => mixture.class_masses(level, &triplets[index], classes),
            true => vec![],
        })
    })?;
    Ok(masses.concat().into_pyarray(py))
}

#[derive(FromPyObject)]
enum Wanted<'py> {
    /// Whether the analysis is the independent one.
    Model(bool),
    Mixture(Components<'py>),
}

fn analysis<'a>(independent: bool) -> Analysis<'a> {
    if independent { Analysis::Independent } else { Analysis::Hierarchical }
}

#[pyfunction]
fn sample<'py>(
    py: Python<'py>,
    problem: Problems,
    independent: bool,
    length: usize,
    thin: usize,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let studies = problem.studies()?;
    let triplets = problem.triplets(&studies)?;
    require(triplets.len() == 1, "one triplet")?;
    let level = level()?;
    let (draws, width) = interruptible(py, |cancelled| {
        sampler::sample(level, &triplets[0], analysis(independent), (length, thin), cancelled)
    })?;
    let draws = Array3::from_shape_vec((LANES, length, width), draws);
    Ok(draws.map_err(|error| PyValueError::new_err(error.to_string()))?.into_pyarray(py))
}

#[derive(IntoPyObject)]
struct Scores<'py> {
    value: Vector<'py, f64>,
    mcse: Vector<'py, f64>,
    draws: Vector<'py, u32>,
    rhat: Vector<'py, f64>,
    status: Vector<'py, u8>,
}

#[pyfunction]
fn score<'py>(
    py: Python<'py>,
    problems: Problems,
    eps: PyReadonlyArray1<f64>,
    originals: PyReadonlyArray1<i64>,
    wanted: Wanted,
    precision: (f64, bool),
    threads: usize,
) -> PyResult<Scores<'py>> {
    let studies = problems.studies()?;
    let triplets = problems.triplets(&studies)?;
    let (eps, originals) = (eps.as_slice()?, originals.as_slice()?);
    require(eps.len() == triplets.len(), "an eps for each triplet")?;
    require(originals.len() == triplets.len(), "an original, or -1, for each triplet")?;
    let (mcse, generative_only) = precision;
    require(mcse >= 1e-4, "an mcse of at least 1e-4")?;
    let level = level()?;
    let mixture;
    let analysis = match &wanted {
        Wanted::Model(independent) => analysis(*independent),
        Wanted::Mixture(components) => {
            mixture = components.mixture(&problems)?;
            Analysis::Mixture(&mixture)
        }
    };
    let outcomes = interruptible(py, |cancelled| {
        threads::map(threads, triplets.len(), |index| {
            let studies = triplets[index].studies.len();
            let original = usize::try_from(originals[index]).ok().filter(|&s| s < studies);
            let originals = original.map_or(0..0, |study| study..study + 1);
            let query = Query { studies, ks: (2..=studies).collect(), originals };
            (!cancelled.load(Ordering::Relaxed)).then(|| {
                fused::score(
                    level,
                    &triplets[index],
                    analysis,
                    (eps[index], fused::Precision { mcse, generative_only }),
                    &query,
                    cancelled,
                )
            })
        })
    })?;
    let outcomes = || outcomes.iter().flatten();
    Ok(Scores {
        value: PyArray1::from_iter(py, outcomes().flat_map(|o| o.shares.value.iter().copied())),
        mcse: PyArray1::from_iter(py, outcomes().flat_map(|o| o.shares.mcse.iter().copied())),
        draws: PyArray1::from_iter(py, outcomes().map(|o| o.shares.draws)),
        rhat: PyArray1::from_iter(py, outcomes().map(|o| o.rhat)),
        status: PyArray1::from_iter(py, outcomes().map(|o| o.status)),
    })
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    let condition = |given| match given {
        Given::Nothing => None,
        Given::Overall => Some("overall".to_owned()),
        Given::Beta(class) => Some(format!("beta_{}", CLASSES[class])),
    };
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("BY_K", BY_K.map(|(name, given)| (name, condition(given))))?;
    module.add("CLASSES", CLASSES)?;
    module.add("FLAWS", FLAWS)?;
    module.add("LANES", LANES)?;
    module.add("STATUSES", STATUSES)?;
    module.add("WORD", WORD)?;
    module.add_function(wrap_pyfunction!(instruction_sets, module)?)?;
    module.add_function(wrap_pyfunction!(count, module)?)?;
    module.add_function(wrap_pyfunction!(regress, module)?)?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(class_masses, module)?)?;
    module.add_function(wrap_pyfunction!(score, module)?)
}
