"""One fit's answer, beside those of BIC and ICL on the same likelihood and the same best fits."""

import time
import warnings

import numpy as np

import pymc_hmm_overfit as ph
from pymc_hmm_overfit.analysis.convergence import recorded_problems, statistics_of
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.order.answer import Answer, read_adjust


def _n_parameters(hmm, parameters):
    size = hmm.n_states
    chain = parameters.moves.shape[1] * size * (size - 1) + size - 1
    return size * hmm.emission.n_parameters + chain + size * (hmm.stays.n_phases - 1)


def information_criteria(search):
    """ICL takes the likelihood of the data and the best path together."""
    scores = {}
    for order, fit in search.best.items():
        hmm, parameters = search.merger.model(order), fit.parameters
        value = hmm.passes(parameters).log_likelihoods()[0]
        tables, (path,) = hmm.emission.table(parameters.emission), hmm.passes(parameters).viterbi()
        on_path = np.arange(tables.shape[2]) == hmm.graph.columns[path, None]
        joint = hmm.passes(parameters, np.where(on_path, tables, -np.inf)).log_likelihoods()[0]
        penalty = _n_parameters(hmm, parameters) * np.log(hmm.data.observed.sum()) / 2
        scores[order] = value - penalty, joint - penalty
    return {
        name: max(scores, key=lambda k, i=i: scores[k][i]) for i, name in enumerate(["bic", "icl"])
    }


def answers(y, adjust="auto", random_seed=1, **options):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ph.ConvergenceWarning):
        idata = ph.fit(y, random_seed=random_seed, progressbar=False, cores=1, **options)
    fitted = time.process_time()
    answer = Answer.of(read_draws(idata), statistics_of(idata), False, read_adjust(adjust))
    result = answer.dataset()
    return {
        "found": int(result["probability"].idxmax()),
        "confidence": float(result["probability"].max()),
        "one": float(result["probability"][0]),
        "unadjusted": int(result["unadjusted"].idxmax()),
        "adjustments": result.attrs["adjustments"],
        "warned": bool(recorded_problems(idata)),
        "thin": int(idata.sample_stats.attrs["thin"]),
        "fit seconds": fitted - start,
        "order seconds": time.process_time() - fitted,
    } | information_criteria(answer.search)
