data {
  int<lower=1> n, k;
  int<lower=0, upper=2> emission; // normal, Poisson, Student-t
  real nu;
  vector[n] y;
}
parameters {
  array[k] simplex[k] rows;
  ordered[k] mu;
  vector<lower=0>[k] sigma;
}
model {
  matrix[k, k] transition;
  matrix[k, n] log_emission;
  for (j in 1 : k) {
    transition[j] = rows[j]';
    if (emission == 0) {
      log_emission[j] = (-0.5 * square((y - mu[j]) / sigma[j]) - log(sigma[j]))';
    } else if (emission == 1) {
      log_emission[j] = (y * log(mu[j]) - mu[j])';
    } else {
      log_emission[j] = (-0.5 * (nu + 1) * log1p(square((y - mu[j]) / (sqrt(nu) * sigma[j])))
                         - log(sigma[j]))';
    }
  }
  mu ~ normal(0, 50);
  sigma ~ normal(0, 5);
  target += hmm_marginal(log_emission, transition, rep_vector(1.0 / k, k));
}
