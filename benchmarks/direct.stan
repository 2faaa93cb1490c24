// The baseline of every sampling benchmark: the model as written, one term per row, non-centred.
// Do not tune it; ratios stay comparable only while it is unchanged.
data {
  int<lower=1> N;
  int<lower=2> S;
  array[N] int<lower=1, upper=S> study;
  vector[N] x;
  vector[N] y;
  real beta_loc;
  real<lower=0> beta_scale;
  real tau_beta_loc;
  real<lower=0> tau_beta_scale;
  real alpha_loc;
  real<lower=0> alpha_scale;
  real tau_alpha_loc;
  real<lower=0> tau_alpha_scale;
  real sigma_loc;
  real<lower=0> sigma_scale;
}
parameters {
  real beta;
  real alpha;
  real<lower=0> tau_beta;
  real<lower=0> tau_alpha;
  vector[S] beta_z;
  vector[S] alpha_z;
  vector<lower=0>[S] sigma_s;
}
transformed parameters {
  vector[S] beta_s = beta + tau_beta * beta_z;
  vector[S] alpha_s = alpha + tau_alpha * alpha_z;
}
model {
  beta ~ student_t(3, beta_loc, beta_scale);
  alpha ~ student_t(3, alpha_loc, alpha_scale);
  tau_beta ~ student_t(3, tau_beta_loc, tau_beta_scale);
  tau_alpha ~ student_t(3, tau_alpha_loc, tau_alpha_scale);
  beta_z ~ student_t(3, 0, 1);
  alpha_z ~ student_t(3, 0, 1);
  sigma_s ~ student_t(3, sigma_loc, sigma_scale);
  y ~ normal(alpha_s[study] + beta_s[study] .* x, sigma_s[study]);
}
generated quantities {
  real beta_new = student_t_rng(3, beta, tau_beta);
}
