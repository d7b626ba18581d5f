"""Regimes, emission laws and states when the noise is not normal, on series not tuned on."""

import warnings

import numpy as np

import pymc_hmm_overfit as ph
from benchmarks.common import ask_peers, collect
from benchmarks.order_accuracy import answer, report_errors
from benchmarks.random_series import NOISES, known_order_case, shaped_case, state_error

REGIME_SEEDS, KNOWN_ORDER_SEEDS = range(200_000, 200_153), range(300_000, 300_012)
EDGES = np.linspace(-6, 16, 441)


def regimes(seed):
    case = shaped_case(seed)
    facts = {"kind": case.kind, "order": case.order}
    # By default, chains that have not converged would go on for up to 27 times as long.
    return facts | answer(case.y, case.emission, max_states=6, thin=1)


def errors(seed):
    case, found = known_order_case(seed), {}
    noise = NOISES[case.kind](np.random.default_rng(1), 2_000_000)
    truth = np.array(
        [np.histogram(noise + 2.5 * j, EDGES)[0] / len(noise) for j in range(case.order)]
    )
    for emission in ("normal", "mixture"):
        with warnings.catch_warnings(action="ignore", category=ph.ConvergenceWarning):
            idata = ph.fit(
                case.y, emission=emission, n_states=case.order, random_seed=1, progressbar=False
            )
        found[f"states, {emission}"], renaming = state_error(
            ph.state_probabilities(idata).argmax("state").values, case.states
        )
        masses = ph.emission_density(idata, (EDGES[1:] + EDGES[:-1]) / 2)["mean"].values * np.diff(
            EDGES
        )
        found[f"L1, {emission}"] = np.abs(masses[renaming] - truth).sum(axis=1).mean()
    return {"kind": case.kind} | found


if __name__ == "__main__":
    rows = collect("regimes", REGIME_SEEDS, regimes)
    rows["bic"] = ask_peers("hmmlearn_bic", "shaped", REGIME_SEEDS.start, REGIME_SEEDS.stop)
    report_errors(rows, ["kind"])
    rows = collect("known_order", KNOWN_ORDER_SEEDS, errors)
    rows["states, GMMHMM"] = ask_peers(
        "hmmlearn_tools", "gmmhmm", KNOWN_ORDER_SEEDS.start, KNOWN_ORDER_SEEDS.stop
    )
    print(
        rows.groupby("kind").mean().T.assign(all=rows.mean(numeric_only=True)).sort_index().round(4)
    )
