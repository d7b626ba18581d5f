data {
  int m, n;
  array[m] row_vector[n] y;
  real mu_mean, mu_sd, variance_scale, mu_spread;
}
parameters {
  ordered[2] mu;
  array[2] vector[m] level; // centred, since each individual has much data
  vector<lower=0>[2] variance_, spread;
  array[2] simplex[2] rows;
  simplex[2] initial;
}
model {
  matrix[2, 2] transition = [rows[1]', rows[2]'];
  for (i in 1 : m) {
    matrix[2, n] log_emission;
    for (j in 1 : 2)
      log_emission[j] = -0.5 / variance_[j] * square(y[i] - level[j, i]) - 0.5 * log(variance_[j]);
    target += hmm_marginal(log_emission, transition, initial);
  }
  for (j in 1 : 2) level[j] ~ normal(mu[j], sqrt(spread[j]));
  mu ~ normal(mu_mean, mu_sd);
  variance_ ~ inv_gamma(1, variance_scale);
  spread ~ inv_gamma(1, square(mu_spread));
  rows[1] ~ dirichlet([2, 0.5]);
  rows[2] ~ dirichlet([0.5, 2]);
}
