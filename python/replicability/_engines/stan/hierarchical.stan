// The Student-t hierarchical model of docs/model.md, on standardised per-study summaries.
// "Equation" refers to docs/derivations.md.
//
// Each t3 is a normal with a random variance. Given those variances, the taus and the sigmas, all
// slopes and intercepts are jointly Gaussian. NUTS therefore samples the scales only, and
// `generated quantities` draws the locations exactly.
//
// Data far from the prior give several modes: a large tau, a large variance of the generative
// prior, or neither. Each such scale can have a mirror on its log axis, midway between its modes.
// The density is summed over both images, which lays the modes on top of one another, and an image
// is drawn afterwards. The posterior is the same wherever a mirror stands; only mixing depends on it.
functions {
  // Equation 30: a positive coordinate in which a chi distribution is close to a standard normal.
  // On the log scale its upper tail is a wall, where NUTS diverges.
  vector chi_like(vector raw, data vector width) {
    return log1p_exp(width + raw) ./ width;
  }

  // Equation 30: the log Jacobian of `chi_like`, less a constant.
  real log_jacobian_of(vector raw, vector value, data vector width) {
    return sum(raw) - dot_product(width, value);
  }

  // Equation 31: the prior of the weights, each of which is one over the root of a mixing variable.
  real log_weight_density(vector weight) {
    return 2 * sum(log(weight)) - 1.5 * dot_self(weight);
  }

  // Equation 33: the prior of the log of a tau.
  real log_tau_density(real log_tau, data real loc, data real scale) {
    return log_tau - 2 * log1p(square((exp(log_tau) - loc) / scale) / 3);
  }

  // Equation 33: the prior of the log of the factor on a normal's SD that makes it a t3.
  real log_factor_density(real log_factor) {
    return -3 * log_factor - 1.5 * exp(-2 * log_factor);
  }

  // Equation 6: a quantity is Normal(centre, variance), and `value` measures `lever` times it with
  // the variance `noise`. Returns the log density of `value`.
  real log_predictive(real centre, real variance, real lever, real value, real noise) {
    real total = noise + square(lever) * variance;
    return -0.5 * (log(total) + square(value - lever * centre) / total);
  }

  // Equation 6 again: the quantity's centre and variance once `value` is known.
  tuple(real, real) observe(real centre, real variance, real lever, real value, real noise) {
    real share = variance / (noise + square(lever) * variance);
    return (centre + lever * share * (value - lever * centre), share * noise);
  }

  // Equations 7 and 8, for summary data and a flat prior on beta. `errors` is empty unless they are
  // correlated. Returns the log likelihood, and beta's centre and variance.
  tuple(real, real, real) pool_summaries(data vector slope, data vector slope_noise,
                                         data matrix errors, vector slope_spread) {
    int S = rows(slope);
    if (rows(errors) > 0) {
      // Equation 13.
      matrix[S, S] root = cholesky_decompose(add_diag(errors, slope_spread));
      matrix[S, 2] whitened = mdivide_left_tri_low(root, append_col(slope, ones_vector(S)));
      vector[S] value = col(whitened, 1);
      vector[S] lever = col(whitened, 2);
      real precision = dot_self(lever);
      real centre = dot_product(value, lever) / precision;
      real misfit = dot_self(value - centre * lever);
      return (-sum(log(diagonal(root))) - 0.5 * (log(precision) + misfit), centre, inv(precision));
    }
    // Equation 10.
    vector[S] weight = inv(slope_spread + slope_noise);
    real precision = sum(weight);
    real centre = dot_product(weight, slope) / precision;
    real misfit = dot_product(weight, square(slope - centre));
    return (0.5 * (sum(log(weight)) - log(precision) - misfit), centre, inv(precision));
  }

  // The same for rows, with flat priors on beta and alpha. Returns the same three
  // numbers, and then the pooled measurement of alpha + lever * beta: its value, lever and variance.
  tuple(real, real, real, real, real, real)
      pool_rows(data vector slope, vector slope_noise, vector slope_spread, data vector intercept,
                data vector mean_x, vector mean_noise, vector intercept_spread) {
    int S = rows(slope);
    // Equation 10.
    vector[S] slope_weight = inv(slope_spread + slope_noise);

    // Equation 11: given its slope estimate, a study's mean outcome measures alpha + lever * beta.
    vector[S] lever = mean_x .* slope_noise .* slope_weight;
    vector[S] outcome = intercept + lever .* slope;
    vector[S] outcome_weight = inv(intercept_spread + mean_noise + mean_x .* lever .* slope_spread);

    // Equation 12: integrating alpha out centres these measurements.
    real pooled_weight = sum(outcome_weight);
    real pooled_outcome = dot_product(outcome_weight, outcome) / pooled_weight;
    real pooled_lever = dot_product(outcome_weight, lever) / pooled_weight;
    outcome -= pooled_outcome;
    lever -= pooled_lever;

    // Equations 7 and 8, over the slopes and the centred outcomes.
    vector[S] weighted_lever = outcome_weight .* lever;
    real precision = sum(slope_weight) + dot_product(weighted_lever, lever);
    real centre = (dot_product(slope_weight, slope) + dot_product(weighted_lever, outcome)) / precision;
    real misfit = dot_product(slope_weight, square(slope - centre))
                  + dot_product(outcome_weight, square(outcome - lever * centre));
    real log_determinant = log(precision * pooled_weight) - sum(log(slope_weight .* outcome_weight));
    return (-0.5 * (log_determinant + misfit), centre, inv(precision),
            pooled_outcome, pooled_lever, inv(pooled_weight));
  }
}
data {
  int<lower=1> S;
  vector[S] slope;
  vector<lower=0>[S] slope_se;
  real beta_loc;
  real<lower=0> beta_scale;
  real tau_beta_loc;
  real<lower=0> tau_beta_scale;

  // Only summary data can have correlated errors.
  int<lower=0, upper=1> has_correlation;
  matrix[S * has_correlation, S * has_correlation] correlation;

  // Summary data have none of these.
  int<lower=0, upper=1> has_rows;
  vector[S * has_rows] intercept;
  vector[S * has_rows] mean_x;
  vector<lower=0>[S * has_rows] mean_se;
  vector<lower=0>[S * has_rows] df;
  // sigma and its prior are in units of each study's own residual SD.
  vector[S * has_rows] sigma_loc;
  vector<lower=0>[S * has_rows] sigma_scale;

  // Summary data do not use these.
  real alpha_loc;
  real<lower=0> alpha_scale;
  real tau_alpha_loc;
  real<lower=0> tau_alpha_scale;

  // Equation 34: in an image, the log of a scale is mirror + side * shift, and a side is 1 or -1.
  // The taus have T images together, and the factors of the generative priors have F.
  int<lower=1> T;
  real tau_beta_mirror;
  real tau_alpha_mirror;
  vector[T] tau_beta_side;
  vector[T] tau_alpha_side;
  int<lower=1> F;
  real beta_factor_mirror;
  real alpha_factor_mirror;
  vector[F] beta_factor_side;
  vector[F] alpha_factor_side;
}
transformed data {
  int R = S * has_rows;
  // A chi on n degrees of freedom, over its typical size, has an SD of about 1 / sqrt(2 n).
  vector[S + R] weight_width = rep_vector(sqrt(2 * 3), S + R);
  vector[R] sigma_width = sqrt(2 * df);
  // Equation 32: the Jacobian of 1 / sigma lowers the power by 2.
  vector[R] jacobian_df = df - 2;
  vector[S] slope_variance = square(slope_se);
  vector[R] mean_variance = square(mean_se);
  matrix[S * has_correlation, S * has_correlation] errors
      = has_correlation ? quad_form_diag(correlation, slope_se) : correlation;
}
parameters {
  real tau_beta_shift;
  real beta_factor_shift;
  array[has_rows] real tau_alpha_shift;
  array[has_rows] real alpha_factor_shift;
  // The slopes' weights, and then the intercepts'.
  vector[S + R] weight_raw;
  vector[R] sigma_raw;
}
transformed parameters {
  vector[R] sigma_s;
  // The log of the joint density in each image, but for the prior of the sigmas.
  matrix[T, F] log_density;
  {
    vector[S + R] weight = chi_like(weight_raw, weight_width);
    vector[S + R] mixing = inv_square(weight);
    real in_every_image = log_weight_density(weight) + log_jacobian_of(weight_raw, weight, weight_width);

    vector[R] slope_noise, mean_noise;
    if (has_rows) {
      // Equation 32. Subtracting 1 keeps digits when df is large.
      vector[R] inverse_sigma = chi_like(sigma_raw, sigma_width);
      in_every_image += dot_product(jacobian_df, log(inverse_sigma))
                        - 0.5 * dot_product(df, square(inverse_sigma) - 1)
                        + log_jacobian_of(sigma_raw, inverse_sigma, sigma_width);
      sigma_s = inv(inverse_sigma);

      // Equation 1.
      vector[R] inflation = square(sigma_s);
      slope_noise = slope_variance .* inflation;
      mean_noise = mean_variance .* inflation;
    }

    // Equation 34 for the factors, and equation 4 for the generative priors' variances.
    array[F] real log_factor_prior, beta_prior_variance, alpha_prior_variance;
    for (f in 1 : F) {
      real log_beta_factor = beta_factor_mirror + beta_factor_side[f] * beta_factor_shift;
      beta_prior_variance[f] = square(beta_scale) * exp(2 * log_beta_factor);
      log_factor_prior[f] = log_factor_density(log_beta_factor);
      if (has_rows) {
        real log_alpha_factor = alpha_factor_mirror + alpha_factor_side[f] * alpha_factor_shift[1];
        alpha_prior_variance[f] = square(alpha_scale) * exp(2 * log_alpha_factor);
        log_factor_prior[f] += log_factor_density(log_alpha_factor);
      }
    }

    for (t in 1 : T) {
      // Equation 34 for the taus, and equation 4 for the studies' spreads.
      real log_tau_beta = tau_beta_mirror + tau_beta_side[t] * tau_beta_shift;
      real log_tau_prior = log_tau_density(log_tau_beta, tau_beta_loc, tau_beta_scale);
      vector[S] slope_spread = exp(2 * log_tau_beta) * head(mixing, S);
      real log_fit, flat_centre, flat_variance, outcome, lever, outcome_variance;
      if (has_rows) {
        real log_tau_alpha = tau_alpha_mirror + tau_alpha_side[t] * tau_alpha_shift[1];
        log_tau_prior += log_tau_density(log_tau_alpha, tau_alpha_loc, tau_alpha_scale);
        vector[R] intercept_spread = exp(2 * log_tau_alpha) * tail(mixing, R);
        (log_fit, flat_centre, flat_variance, outcome, lever, outcome_variance)
            = pool_rows(slope, slope_noise, slope_spread, intercept, mean_x, mean_noise, intercept_spread);
      } else {
        (log_fit, flat_centre, flat_variance)
            = pool_summaries(slope, slope_variance, errors, slope_spread);
      }
      real before_priors = in_every_image + log_tau_prior + log_fit;

      // The generative priors enter as two more measurements, by equation 6.
      for (f in 1 : F) {
        real log_prior_fit = log_predictive(flat_centre, flat_variance, 1, beta_loc, beta_prior_variance[f]);
        if (has_rows) {
          real centre, variance;
          (centre, variance) = observe(flat_centre, flat_variance, 1, beta_loc, beta_prior_variance[f]);
          log_prior_fit += log_predictive(centre, variance, lever, outcome - alpha_loc,
                                          outcome_variance + alpha_prior_variance[f]);
        }
        log_density[t, f] = before_priors + log_factor_prior[f] + log_prior_fit;
      }
    }
  }
}
model {
  // Equation 5.
  sigma_s ~ student_t(3, sigma_loc, sigma_scale);
  // Equation 35.
  target += log_sum_exp(log_density);
}
generated quantities {
  real beta;
  real tau_beta;
  real beta_new;
  // A study's values are offsets from its estimates, which keeps digits for very precise studies.
  vector[S] slope_offset;
  array[has_rows] real alpha;
  array[has_rows] real tau_alpha;
  vector[R] intercept_offset;
  {
    // Equation 35: an image, in proportion to its density.
    vector[T] log_tau_image;
    for (image in 1 : T) {
      log_tau_image[image] = log_sum_exp(log_density[image]);
    }
    int t = categorical_logit_rng(log_tau_image);
    int f = categorical_logit_rng(log_density[t]');

    // Equations 34 and 4.
    tau_beta = exp(tau_beta_mirror + tau_beta_side[t] * tau_beta_shift);
    vector[S + R] mixing = inv_square(chi_like(weight_raw, weight_width));
    vector[S] slope_spread = square(tau_beta) * head(mixing, S);
    real beta_factor = exp(beta_factor_mirror + beta_factor_side[f] * beta_factor_shift);
    real beta_prior_variance = square(beta_scale * beta_factor);

    real log_fit, centre, variance;
    if (has_rows) {
      tau_alpha[1] = exp(tau_alpha_mirror + tau_alpha_side[t] * tau_alpha_shift[1]);
      vector[R] intercept_spread = square(tau_alpha[1]) * tail(mixing, R);
      real alpha_factor = exp(alpha_factor_mirror + alpha_factor_side[f] * alpha_factor_shift[1]);
      real alpha_prior_variance = square(alpha_scale * alpha_factor);
      vector[R] slope_noise = slope_variance .* square(sigma_s);
      vector[R] mean_noise = mean_variance .* square(sigma_s);

      // Equation 14 for beta, and equation 12 for alpha given beta.
      real outcome, lever, outcome_variance;
      (log_fit, centre, variance, outcome, lever, outcome_variance)
          = pool_rows(slope, slope_noise, slope_spread, intercept, mean_x, mean_noise, intercept_spread);
      (centre, variance) = observe(centre, variance, 1, beta_loc, beta_prior_variance);
      (centre, variance) = observe(centre, variance, lever, outcome - alpha_loc,
                                   outcome_variance + alpha_prior_variance);
      beta = normal_rng(centre, sqrt(variance));
      (centre, variance) = observe(outcome - lever * beta, outcome_variance, 1, alpha_loc, alpha_prior_variance);
      alpha[1] = normal_rng(centre, sqrt(variance));

      for (s in 1 : S) {
        // Equation 15, and then equation 16.
        (centre, variance) = observe(0, slope_noise[s], 1, beta - slope[s], slope_spread[s]);
        (centre, variance) = observe(centre, variance, mean_x[s], intercept[s] - alpha[1],
                                     intercept_spread[s] + mean_noise[s]);
        slope_offset[s] = normal_rng(centre, sqrt(variance));
        // Equation 17.
        (centre, variance) = observe(-mean_x[s] * slope_offset[s], mean_noise[s], 1,
                                     alpha[1] - intercept[s], intercept_spread[s]);
        intercept_offset[s] = normal_rng(centre, sqrt(variance));
      }
    } else {
      // Equation 14.
      (log_fit, centre, variance) = pool_summaries(slope, slope_variance, errors, slope_spread);
      (centre, variance) = observe(centre, variance, 1, beta_loc, beta_prior_variance);
      beta = normal_rng(centre, sqrt(variance));

      if (has_correlation) {
        // Equation 18: effects and errors from their priors, corrected by what they leave unexplained.
        vector[S] effect = to_vector(normal_rng(beta, sqrt(slope_spread)));
        vector[S] error = slope_se .* multi_normal_rng(zeros_vector(S), correlation);
        vector[S] rest = mdivide_left_spd(add_diag(errors, slope_spread), slope - effect - error);
        slope_offset = -error - errors * rest;
      } else {
        for (s in 1 : S) {
          // Equation 15.
          (centre, variance) = observe(0, slope_variance[s], 1, beta - slope[s], slope_spread[s]);
          slope_offset[s] = normal_rng(centre, sqrt(variance));
        }
      }
    }
    // Equation 19.
    beta_new = student_t_rng(3, beta, tau_beta);
  }
}
