// The Student-t hierarchical model of docs/model.md, on standardised per-study summaries.
//
// Each t3 is a normal with a random variance. Given those variances, the taus and the sigmas, all
// slopes and intercepts are jointly Gaussian. NUTS therefore samples the scales only, and
// `generated quantities` draws the locations exactly.
//
// Data far from the prior give several modes: a large tau, a large variance of the generative
// prior, or neither. Each such scale can have a mirror on its log axis, midway between its modes.
// The density is summed over both images, which lays the modes on top of one another, and an image
// is drawn afterwards. The posterior is the same wherever a mirror stands; only mixing depends on it.
//
// Index 1 is the slopes' level and index 2 the intercepts'. Summary data have no level 2.
functions {
  // A positive coordinate in which a chi distribution is close to a standard normal. On the log
  // scale its upper tail is a wall, where NUTS diverges.
  vector chi_like(vector u, data vector width) {
    return log1p_exp(width + u) ./ width;
  }

  // The log Jacobian, sum(log_inv_logit(width + u)), from the value and less a constant.
  real log_stretch(vector u, vector value, data vector width) {
    return sum(u) - dot_product(width, value);
  }

  real image(real position, real mirror, int side) {
    return side == 1 ? position : 2 * mirror - position;
  }

  // Of the log of the factor on a normal's SD that makes it a t3.
  real log_mixing_density(real log_factor) {
    return -3 * log_factor - 1.5 * exp(-2 * log_factor);
  }

  real log_tau_density(real log_tau, real loc, real scale) {
    return log_tau - 2 * log1p(square((exp(log_tau) - loc) / scale) / 3);
  }

  // With the study effects integrated out, the likelihood is
  //   exp(e[1]) * Normal(beta | e[2], variance e[3]) * Normal(alpha + e[6] beta | e[4], variance e[5]).
  vector pool(data vector slope, vector slope_noise, vector slope_spread, data matrix errors,
              data vector intercept, data vector mean_x, vector mean_noise, vector intercept_spread) {
    int S = rows(slope);
    if (rows(errors) > 0) {
      matrix[S, S] root = cholesky_decompose(add_diag(errors, slope_spread));
      matrix[S, 2] white = mdivide_left_tri_low(root, append_col(slope, ones_vector(S)));
      real information = dot_self(col(white, 2));
      real m = dot_product(col(white, 1), col(white, 2)) / information;
      real misfit = dot_self(col(white, 1) - m * col(white, 2));
      return [-sum(log(diagonal(root))) - 0.5 * (log(information) + misfit), m, inv(information)]';
    }
    vector[S] w = inv(slope_spread + slope_noise);
    real precision = sum(w);
    real total = dot_product(w, slope);
    if (rows(intercept) == 0) {
      real m = total / precision;
      real misfit = dot_product(w, square(slope - m));
      return [0.5 * (sum(log(w)) - log(precision) - misfit), m, inv(precision)]';
    }
    // Given its slope estimate, a study's mean outcome measures alpha + lever * beta.
    vector[S] lever = mean_x .* slope_noise .* w;
    vector[S] v = inv(intercept_spread + mean_noise + mean_x .* lever .* slope_spread);
    vector[S] level = intercept + lever .* slope;
    real V = sum(v);
    real mean_level = dot_product(v, level) / V;
    real mean_lever = dot_product(v, lever) / V;
    level -= mean_level;
    lever -= mean_lever;
    vector[S] weighted_lever = v .* lever;
    precision += dot_product(weighted_lever, lever);
    real m = (total + dot_product(weighted_lever, level)) / precision;
    real misfit = dot_product(w, square(slope - m)) + dot_product(v, square(level - lever * m));
    return [0.5 * (sum(log(w .* v)) - log(precision * V) - misfit), m, inv(precision),
            mean_level, inv(V), mean_lever]';
  }

  // The log marginal likelihood, and beta's posterior mean and variance, under normal priors.
  vector apply_priors(vector e, data vector loc, real beta_variance, real alpha_variance) {
    real spread = e[3] + beta_variance;
    real log_lik = e[1] - 0.5 * (log(spread) + square(e[2] - loc[1]) / spread);
    real m = e[2] + (loc[1] - e[2]) * e[3] / spread;
    real v = e[3] * beta_variance / spread;
    if (rows(e) == 3) {
      return [log_lik, m, v]';
    }
    real noise = e[5] + alpha_variance;
    real total = noise + square(e[6]) * v;
    real gap = e[4] - loc[2] - e[6] * m;
    return [log_lik - 0.5 * (log(total) + square(gap) / total), m + e[6] * v * gap / total,
            v * noise / total]';
  }

  // One column for each combination of images: its log density, the taus, the variance of alpha's
  // prior, beta's posterior mean and variance, and the last three entries of `pool`.
  matrix images(vector log_tau, vector log_factor, vector slope_mixing, vector intercept_mixing,
                vector slope_noise, vector mean_noise,
                data vector slope, data matrix errors, data vector intercept, data vector mean_x,
                data vector loc, data vector scale, data vector tau_loc, data vector tau_scale,
                array[] int tau_sides, data vector tau_mirror,
                array[] int factor_sides, data vector factor_mirror) {
    int L = rows(log_tau);
    matrix[9, prod(tau_sides) * prod(factor_sides)] out;
    int column = 0;
    for (i in 1 : tau_sides[1]) {
      for (j in 1 : tau_sides[2]) {
        real tb = image(log_tau[1], tau_mirror[1], i);
        real ta = L == 2 ? image(log_tau[L], tau_mirror[L], j) : 0;
        real log_prior = log_tau_density(tb, tau_loc[1], tau_scale[1])
                         + (L == 2 ? log_tau_density(ta, tau_loc[L], tau_scale[L]) : 0);
        vector[3 * L] e = pool(slope, slope_noise, exp(2 * tb) * slope_mixing, errors,
                               intercept, mean_x, mean_noise, exp(2 * ta) * intercept_mixing);
        for (k in 1 : factor_sides[1]) {
          for (l in 1 : factor_sides[2]) {
            real fb = image(log_factor[1], factor_mirror[1], k);
            real fa = L == 2 ? image(log_factor[L], factor_mirror[L], l) : 0;
            real alpha_variance = square(scale[L]) * exp(2 * fa);
            vector[3] fit = apply_priors(e, loc, square(scale[1]) * exp(2 * fb), alpha_variance);
            real log_density = log_prior + log_mixing_density(fb) + log_mixing_density(fa) + fit[1];
            column += 1;
            out[1 : 6, column] = [log_density, tb, ta, alpha_variance, fit[2], fit[3]]';
            out[7 : 9, column] = tail(e, 3);
          }
        }
      }
    }
    return out;
  }
}
data {
  int<lower=1> S;
  int<lower=1, upper=2> L;
  vector[S] slope;
  vector<lower=0>[S] slope_se;
  // For summary data with correlated errors C is S, and otherwise 0.
  int<lower=0> C;
  matrix[C, C] correlation;
  vector[S * (L - 1)] intercept;
  vector[S * (L - 1)] mean_x;
  vector<lower=0>[S * (L - 1)] mean_se;
  vector<lower=0>[S * (L - 1)] df;
  // sigma and its prior are in units of each study's own residual SD.
  vector[S * (L - 1)] sigma_loc;
  vector<lower=0>[S * (L - 1)] sigma_scale;
  vector[L] loc;
  vector<lower=0>[L] scale;
  vector[L] tau_loc;
  vector<lower=0>[L] tau_scale;
  array[2] int<lower=1, upper=2> tau_sides;
  array[2] int<lower=1, upper=2> factor_sides;
  vector[L] tau_mirror;
  vector[L] factor_mirror;
}
transformed data {
  int R = S * (L - 1);
  vector[S + R] mixing_width = rep_vector(sqrt(6), S + R);
  vector[R] sigma_width = sqrt(2 * df);
  vector[S] slope_variance = square(slope_se);
  matrix[C, C] errors = C > 0 ? quad_form_diag(correlation, slope_se) : correlation;
  vector[R] mean_variance = square(mean_se);
}
parameters {
  vector[L] log_tau;
  vector[L] log_factor;
  vector[S + R] mixing_raw;
  vector[R] sigma_raw;
}
model {
  vector[S + R] root_weight = chi_like(mixing_raw, mixing_width);
  vector[S + R] mixing = inv_square(root_weight);
  target += 2 * sum(log(root_weight)) - 1.5 * dot_self(root_weight)
            + log_stretch(mixing_raw, root_weight, mixing_width);

  vector[R] inverse_sigma = chi_like(sigma_raw, sigma_width);
  vector[R] sigma = inv(inverse_sigma);
  vector[R] inflation = square(sigma);
  // The residuals' likelihood and the Jacobian. Subtracting 1 keeps digits when df is large.
  target += dot_product(df - 2, log(inverse_sigma)) - 0.5 * dot_product(df, square(inverse_sigma) - 1)
            + log_stretch(sigma_raw, inverse_sigma, sigma_width);
  sigma ~ student_t(3, sigma_loc, sigma_scale);

  target += log_sum_exp(images(log_tau, log_factor, head(mixing, S), tail(mixing, R),
                               R > 0 ? slope_variance .* inflation : slope_variance,
                               mean_variance .* inflation, slope, errors, intercept, mean_x, loc, scale,
                               tau_loc, tau_scale, tau_sides, tau_mirror, factor_sides,
                               factor_mirror)[1]);
}
generated quantities {
  real beta;
  real tau_beta;
  real beta_new;
  // Study effects are offsets from their estimates, which keeps digits for very precise studies.
  vector[S] beta_s;
  vector[L - 1] alpha;
  vector[L - 1] tau_alpha;
  vector[R] alpha_s;
  vector[R] sigma_s = inv(chi_like(sigma_raw, sigma_width));
  {
    vector[S + R] mixing = inv_square(chi_like(mixing_raw, mixing_width));
    vector[S] slope_noise = R > 0 ? slope_variance .* square(sigma_s) : slope_variance;
    vector[R] mean_noise = mean_variance .* square(sigma_s);
    matrix[9, prod(tau_sides) * prod(factor_sides)] options
        = images(log_tau, log_factor, head(mixing, S), tail(mixing, R), slope_noise, mean_noise,
                 slope, errors, intercept, mean_x, loc, scale, tau_loc, tau_scale, tau_sides, tau_mirror,
                 factor_sides, factor_mirror);
    vector[9] chosen = col(options, categorical_logit_rng(options[1]'));
    tau_beta = exp(chosen[2]);
    beta = normal_rng(chosen[5], sqrt(chosen[6]));
    beta_new = student_t_rng(3, beta, tau_beta);
    if (L == 2) {
      real share = chosen[8] / (chosen[8] + chosen[4]);
      real measured = chosen[7] - chosen[9] * beta;
      tau_alpha[1] = exp(chosen[3]);
      alpha[1] = normal_rng(measured + share * (loc[L] - measured), sqrt(share * chosen[4]));
    }
    if (C > 0) {
      // Effects and errors from their priors, corrected by what they leave of the estimates.
      vector[S] spread = square(tau_beta) * head(mixing, S);
      vector[S] noise = slope_se .* multi_normal_rng(zeros_vector(S), correlation);
      vector[S] rest = slope - to_vector(normal_rng(beta, sqrt(spread))) - noise;
      beta_s = -noise - errors * mdivide_left_spd(add_diag(errors, spread), rest);
    }
    for (s in 1 : (S - C)) {
      real spread = square(tau_beta) * mixing[s];
      real pull = slope_noise[s] / (slope_noise[s] + spread);
      real m = pull * (beta - slope[s]);
      real v = pull * spread;
      if (L == 1) {
        beta_s[s] = normal_rng(m, sqrt(v));
      } else {
        real intercept_spread = square(tau_alpha[1]) * mixing[S + s];
        real noise = intercept_spread + mean_noise[s];
        real total = noise + square(mean_x[s]) * v;
        real gap = intercept[s] - alpha[1] - mean_x[s] * m;
        beta_s[s] = normal_rng(m + mean_x[s] * v * gap / total, sqrt(v * noise / total));
        real shift = -mean_x[s] * beta_s[s];
        real share = mean_noise[s] / noise;
        alpha_s[s] = normal_rng(shift + share * (alpha[1] - intercept[s] - shift),
                                sqrt(share * intercept_spread));
      }
    }
  }
}
