//! The events of independent studies in closed form, by recursions over the studies.
//!
//! `events` defines the same events for draws.

/// The probabilities of one study's classes.
#[derive(Clone, Copy)]
pub struct Classes {
    pub pos: f64,
    pub neg: f64,
    pub null: f64,
}

/// The probabilities that exist for every k.
#[derive(Clone, Copy)]
pub struct Agreement {
    pub pos: f64,
    pub neg: f64,
    pub null: f64,
    pub non_null: f64,
    pub overall: f64,
    /// NaN without an original, or if it is certainly null.
    pub cond: f64,
}

impl Agreement {
    const UNDEFINED: Self = Self {
        pos: f64::NAN,
        neg: f64::NAN,
        null: f64::NAN,
        non_null: f64::NAN,
        overall: f64::NAN,
        cond: f64::NAN,
    };
}

/// The probabilities that have no k.
#[derive(Clone, Copy)]
pub struct Patterns {
    pub specific: f64,
    pub opposite: f64,
}

/// Equation 43. Every term is positive, so a small probability keeps its digits.
pub fn patterns(studies: &[Classes]) -> Patterns {
    let (mut all_null, mut specific) = (1.0, 0.0);
    let (mut only_pos, mut only_neg, mut opposite) = (0.0, 0.0, 0.0);
    for study in studies {
        opposite += only_pos * study.neg + only_neg * study.pos;
        only_pos = only_pos * (study.pos + study.null) + all_null * study.pos;
        only_neg = only_neg * (study.neg + study.null) + all_null * study.neg;
        specific = specific * study.null + all_null * (study.pos + study.neg);
        all_null *= study.null;
    }
    Patterns { specific: specific.min(1.0), opposite: opposite.min(1.0) }
}

/// The distribution of the number of studies that are of one class.
#[derive(Default)]
struct Count {
    /// Entry n is the probability of at least n studies.
    at_least: Vec<f64>,
}

impl Count {
    /// Equation 41. Each study brings its probability of being of the class.
    fn fill(&mut self, chances: impl Iterator<Item = f64>) {
        self.at_least.clear();
        self.at_least.push(1.0);
        for chance in chances {
            self.at_least.push(0.0);
            let mut one_fewer = 1.0;
            for entry in &mut self.at_least[1..] {
                let before = *entry;
                *entry = before + chance * (one_fewer - before);
                one_fewer = before;
            }
        }
    }
}

/// The joint distribution of the numbers of pos and of neg studies, where both are below `size`.
#[derive(Default)]
struct JointCount {
    size: usize,
    /// (pos, neg). A first row and column of zeros stand for a count of -1.
    table: Vec<f64>,
    previous: Vec<f64>,
}

impl JointCount {
    /// Equation 42.
    fn fill(&mut self, studies: &[Classes], size: usize) {
        self.size = size;
        if size == 0 {
            return;
        }
        let width = size + 1;
        for table in [&mut self.table, &mut self.previous] {
            table.clear();
            table.resize(width * width, 0.0);
        }
        self.table[width + 1] = 1.0;
        for (seen, study) in (1..).zip(studies) {
            std::mem::swap(&mut self.table, &mut self.previous);
            for pos in 0..size.min(seen + 1) {
                let negs = size.min(seen + 1 - pos);
                let start = (pos + 1) * width + 1;
                let same = &self.previous[start..][..negs];
                let one_pos_fewer = &self.previous[start - width..][..negs];
                let one_neg_fewer = &self.previous[start - 1..][..negs];
                for (neg, cell) in self.table[start..][..negs].iter_mut().enumerate() {
                    *cell = study.null * same[neg]
                        + study.pos * one_pos_fewer[neg]
                        + study.neg * one_neg_fewer[neg];
                }
            }
        }
    }

    /// The probability that both counts are below `k`, and that their sum is at least `least`.
    fn both_below(&self, k: usize, least: usize) -> f64 {
        let rows = self.table.chunks(self.size + 1).skip(1).take(k).enumerate();
        rows.flat_map(|(pos, row)| row[1..=k].iter().skip(least.saturating_sub(pos))).sum()
    }
}

/// The tables of one triplet, whose memory the next triplet reuses.
#[derive(Default)]
pub struct Recursion {
    pos: Count,
    neg: Count,
    null: Count,
    /// Among the studies other than the original.
    other_pos: Count,
    other_neg: Count,
    joint: JointCount,
}

impl Recursion {
    /// One result for each of `ks`. It is NaN unless k is from 2 to the number of studies.
    pub fn agreement(
        &mut self,
        studies: &[Classes],
        original: Option<usize>,
        ks: &[usize],
    ) -> impl Iterator<Item = Agreement> {
        let total = studies.len();
        self.pos.fill(studies.iter().map(|study| study.pos));
        self.neg.fill(studies.iter().map(|study| study.neg));
        self.null.fill(studies.iter().map(|study| study.null));
        if let Some(original) = original {
            let others = studies[..original].iter().chain(&studies[original + 1..]);
            self.other_pos.fill(others.clone().map(|study| study.pos));
            self.other_neg.fill(others.map(|study| study.neg));
        }
        // Two classes cannot both have a majority, so only a smaller k needs the joint table.
        let is_majority = move |k: usize| 2 * k > total;
        let largest_minority = ks.iter().copied().filter(|&k| !is_majority(k)).max();
        self.joint.fill(studies, largest_minority.unwrap_or(0));

        ks.iter().map(move |&k| {
            if !(2..=total).contains(&k) {
                return Agreement::UNDEFINED;
            }
            let (pos, neg, null) =
                (self.pos.at_least[k], self.neg.at_least[k], self.null.at_least[k]);
            let mut non_null = (pos + neg).min(1.0);
            let mut overall = (pos + neg + null).min(1.0);
            if !is_majority(k) {
                // A complement is rounded to 1e-16, so it is held within the bounds of a union.
                let neither_sign = self.joint.both_below(k, 0);
                let no_class = self.joint.both_below(k, total + 1 - k);
                non_null = (1.0 - neither_sign).min(non_null).max(pos.max(neg));
                overall = (1.0 - no_class).min(overall).max(non_null.max(null));
            }
            // Equation 44.
            let cond = original.map_or(f64::NAN, |original| {
                let own = studies[original];
                let joined_if_pos = self.other_pos.at_least[k - 1];
                let joined_if_neg = self.other_neg.at_least[k - 1];
                (own.pos * joined_if_pos + own.neg * joined_if_neg) / (own.pos + own.neg)
            });
            Agreement { pos, neg, null, non_null, overall, cond }
        })
    }
}
