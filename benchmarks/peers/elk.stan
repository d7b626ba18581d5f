data {
  int n;
  vector[n] step, angle, water, has_step, has_angle, is_zero;
  array[n] int first;
  real mu_median, mu_log_sd, alpha_median;
}
transformed data {
  vector[n] log_step = log(step), positive = has_step - is_zero;
  vector[n] cosine = has_angle .* cos(angle), sine = has_angle .* sin(angle);
  vector[n] length = positive .* step, log_length = positive .* log_step;
}
parameters {
  positive_ordered[2] mu;
  vector<lower=0>[2] alpha;
  vector<lower=0, upper=1>[2] psi, leave;
  array[2] vector[2] pull; // the concentration times the mean direction, which mixes best
  vector[2] slope;
}
transformed parameters {
  vector[2] kappa = [norm2(pull[1]), norm2(pull[2])]';
}
model {
  array[2] vector[n] density, move;
  for (j in 1 : 2) {
    real rate = alpha[j] / mu[j];
    density[j] = exp(positive * (log(psi[j]) + alpha[j] * log(rate) - lgamma(alpha[j]))
                     + (alpha[j] - 1) * log_length - rate * length + is_zero * log1m(psi[j])
                     + pull[j, 1] * cosine + pull[j, 2] * sine
                     - has_angle * log_modified_bessel_first_kind(0, kappa[j]));
    move[j] = inv_logit(logit(leave[j]) + slope[j] * water);
  }
  vector[n] mass;
  real p = 0.5;
  for (t in 1 : n) {
    p = first[t] ? 0.5 : p * (1 - move[1, t]) + (1 - p) * move[2, t];
    real joint = p * density[1, t];
    mass[t] = joint + (1 - p) * density[2, t];
    p = joint / mass[t];
  }
  target += sum(log(mass)) + lognormal_lpdf(kappa | log(1.5), 1.75) - sum(log(kappa));
  mu ~ lognormal(log(mu_median), mu_log_sd);
  alpha ~ lognormal(log(alpha_median), 1.5);
  psi ~ beta(2, 1);
  leave ~ beta(0.5, 2);
  slope ~ std_normal();
}
