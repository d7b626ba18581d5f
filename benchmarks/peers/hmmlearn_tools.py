"""hmmlearn's time per decoding and per BIC sweep, and the state errors of its GMMHMM."""

import json
import sys

import numpy as np
from hmmlearn import hmm

from benchmarks import speed_cases as cases
from benchmarks.common import collect, seconds_per_call, timed
from benchmarks.peers.hmmlearn_bic import best_of_five, order_by_bic
from benchmarks.random_series import known_order_case, state_error


def decoding(k, n):
    model, y = hmm.GaussianHMM(k, implementation="scaling"), cases.series(k, n)[:, None]
    means, model.transmat_ = cases.chain(k)
    model.startprob_ = np.full(k, 1 / k)
    model.means_ = means[:, None]
    model.covars_ = np.ones((k, 1))
    tasks = {"smoothing": model.predict_proba, "Viterbi": model.decode, "scoring": model.score}
    return {name: seconds_per_call(lambda task=task: task(y), 0.5) for name, task in tasks.items()}


def sweep():
    return [timed(order_by_bic, cases.series(3, n, law), law, 6)[1] for law, n in cases.ORDER_GRID]


def mixture_errors(seed):
    case = known_order_case(seed)
    y = case.y[:, None]
    model = best_of_five(
        lambda start: hmm.GMMHMM(case.order, n_mix=3, n_iter=100, random_state=start), y
    )
    return {"GMMHMM": state_error(model.predict_proba(y).argmax(axis=1), case.states)[0]}


if __name__ == "__main__":
    if sys.argv[1] == "gmmhmm":
        answer = collect("gmmhmm", range(*map(int, sys.argv[2:])), mixture_errors)[
            "GMMHMM"
        ].tolist()
    else:
        answer = (
            sweep()
            if sys.argv[1] == "sweep"
            else [decoding(*case) for case in cases.DECODING_CASES]
        )
    print(json.dumps(answer))
