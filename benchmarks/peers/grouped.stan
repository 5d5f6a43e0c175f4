// GroupedOutcomes with the same priors, the rows integrated out, and cross-products as data.
data {
  int n; int J; int K; int P;
  array[J] int domain;
  array[K] int marker;
  matrix[1 + P + J, 1 + P + J] cross;  // of (1, predictors, outcomes), standardised
}
transformed data {
  matrix[1 + P + J, 1 + P + J] root = cholesky_decompose(cross);
  matrix[1 + P, 1 + P] root_zz = root[1:(1 + P), 1:(1 + P)];
  matrix[J, 1 + P] root_yz = root[(2 + P):, 1:(1 + P)];
  matrix[J, J] root_yy = root[(2 + P):, (2 + P):];
}
parameters {
  vector[J] loading;
  vector<lower=0>[J] sigma;
  cholesky_factor_corr[K] correlation;
  vector<lower=0>[P] direct_sd;
  vector[J] intercept;
  matrix[J, P] direct;
  matrix[K, P] effect;
}
transformed parameters {
  matrix[J, P] total = diag_post_multiply(direct, direct_sd) + diag_pre_multiply(loading, effect[domain]);
}
model {
  matrix[J, J] L = cholesky_decompose(
    add_diag(tcrossprod(diag_pre_multiply(loading, correlation[domain])), square(sigma)));
  matrix[J, 1 + P + J] residual = append_col(root_yz - append_col(intercept, total) * root_zz, root_yy);
  target += -n * sum(log(diagonal(L))) - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, residual)));
  loading ~ std_normal();
  sigma ~ gamma(3, 4);
  correlation ~ lkj_corr_cholesky(2);
  direct_sd ~ normal(0, 0.25);
  intercept ~ normal(0, 2.5);
  to_vector(direct) ~ std_normal();
  to_vector(effect) ~ std_normal();
}
generated quantities {
  matrix[K, P] domain_effect = diag_pre_multiply(loading[marker], effect);
  vector[J] relative_loading = loading ./ loading[marker][domain];
}
