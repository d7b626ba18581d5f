data {
  int n;
  vector[n] y;
  real mu_mean, mu_sd, variance_scale;
}
transformed data {
  // Cell c holds the state and the four before it, as the binary digits of c - 1.
  matrix[32, 5] high;
  matrix[n - 4, 5] window;
  array[32] int from_low, from_high;
  for (c in 1 : 32) {
    for (lag in 0 : 4) high[c, lag + 1] = ((c - 1) %/% to_int(2 ^ (4 - lag))) % 2;
    from_low[c] = (c - 1) % 16 * 2 + 1;
    from_high[c] = from_low[c] + 1;
  }
  for (lag in 0 : 4) window[ : , lag + 1] = y[5 - lag : n - lag];
}
parameters {
  ordered[2] mu;
  real<lower=0> variance_;
  vector<lower=0, upper=1>[2] leave;
  vector[4] phi;
}
model {
  vector[5] filter = append_row(1, -phi);
  vector[32] level = (mu[1] + (mu[2] - mu[1]) * high) * filter;
  matrix[32, n - 4] density = exp(-0.5 / variance_ * square(rep_matrix((window * filter)', 32)
                                                             - rep_matrix(level, n - 4)));
  vector[32] move = append_row(append_row(rep_vector(1 - leave[1], 8), rep_vector(leave[2], 8)),
                               append_row(rep_vector(leave[1], 8), rep_vector(1 - leave[2], 8)));
  vector[32] p = rep_vector(0, 32);
  p[1] = leave[2] / sum(leave);
  p[32] = 1 - p[1];
  for (t in 2 : n) {
    p = (p[from_low] + p[from_high]) .* move;
    if (t > 4) p .*= density[ : , t - 4];
  }
  target += log(sum(p)) - 0.5 * (n - 4) * log(variance_);
  mu ~ normal(mu_mean, mu_sd);
  variance_ ~ inv_gamma(1, variance_scale);
  leave ~ beta(0.5, 2);
  phi ~ normal(0, 0.7);
}
