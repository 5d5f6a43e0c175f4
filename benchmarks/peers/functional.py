# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["GPy", "mofapy2", "statsmodels", "pandas<3", "matplotlib", "setuptools<80", "threadpoolctl"]
# ///
"""Fill a table's missing cells with each peer of FunctionalFactors. Arguments: input.npz output.npz"""

import sys

import GPy
import numpy as np
import pandas as pd
from mofapy2.run.entry_point import entry_point
from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ
from threadpoolctl import threadpool_limits


def dynamic_factors(values, q):
    factors = {f"y{j}": [f"f{k}" for k in np.flatnonzero(row)] for j, row in enumerate(q)}
    model = DynamicFactorMQ(
        pd.DataFrame(values, columns=list(factors)), factors=factors, factor_orders=2, idiosyncratic_ar1=False
    )
    return model.fit(disp=False, maxiter=100).predict(information_set="smoothed").to_numpy()


def gplvm(values, size):
    model = GPy.models.bayesian_gplvm_minibatch.BayesianGPLVMMiniBatch(
        values,
        size,
        X=np.linalg.svd(np.nan_to_num(values), full_matrices=False)[0][:, :size] * len(values) ** 0.5,
        num_inducing=10 * size + 2,
        missing_data=True,
    )
    model.likelihood.variance = 0.1
    model.optimize(max_iters=100)
    return model.predict(model.X.mean.values)[0]


def gplvm_by_block(values, q):
    filled = np.empty(values.shape)
    for pattern in np.unique(q, axis=0):
        own = (q == pattern).all(axis=1)
        filled[:, own] = gplvm(values[:, own], pattern.sum())
    return filled


def mefisto(values, size):
    model = entry_point()
    model.set_data_options(center_groups=False)
    model.set_data_matrix([[values.copy()]], likelihoods=["gaussian"])
    model.set_model_options(factors=size)
    model.set_train_options(iter=60, seed=1, quiet=True)
    model.set_covariates([np.arange(len(values), dtype=float)[:, None]], covariates_names=["time"])
    model.set_smooth_options(n_grid=10, start_opt=10, opt_freq=10)
    model.build()
    model.run()
    nodes = model.model.nodes
    return nodes["Z"].getExpectation() @ nodes["W"].getExpectation()[0].T


if __name__ == "__main__":
    threadpool_limits(1)
    given = np.load(sys.argv[1])
    values, q = given["values"], given["q"]
    filled = {
        "DynamicFactorMQ": dynamic_factors(values, q),
        "GPy, joint": gplvm(values, q.shape[1]),
        "GPy, by block": gplvm_by_block(values, q),
        # A linear model can follow a curved link with spare factors, so it is also given three times as many.
        "MEFISTO": mefisto(values, q.shape[1]),
        "MEFISTO, spare factors": mefisto(values, 3 * q.shape[1]),
    }
    np.savez(sys.argv[2], **filled)
