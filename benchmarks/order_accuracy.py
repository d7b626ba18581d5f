"""How often the order is right, beside BIC, on series that no constant was tuned on."""

import warnings

import numpy as np
import pandas as pd

import pymc_hmm_overfit as ph
from benchmarks.common import ask_peers, collect
from benchmarks.random_series import parametric_case

SEEDS = range(100_000, 100_400)
VARIED_SEEDS = SEEDS[:20]


def answer(y, emission, max_states=7, random_seed=1, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        idata = ph.fit(
            y,
            emission=emission,
            max_states=max_states,
            random_seed=random_seed,
            progressbar=False,
            **options,
        )
        result = ph.order_posterior(idata)
    probability = result["probability"]
    warned = any(warning.category is ph.ConvergenceWarning for warning in caught)
    return {
        "found": int(probability.idxmax()),
        "confidence": float(probability.max()),
        "warned": warned,
        "adjusted": bool(result.attrs["adjustments"]),
    }


def first_fit(seed):
    case = parametric_case(seed)
    facts = {"emission": case.emission, "kind": case.kind, "order": case.order, "n": len(case.y)}
    return facts | answer(case.y, case.emission)


def variations(seed):
    case = parametric_case(seed)
    changed = answer(case.y, case.emission, max_states=9, random_seed=2)
    found = {"another seed and two more states at once": changed["found"]}
    if case.emission in {"normal", "mvnormal"}:
        rescaled = (case.y * 1e-6, case.y * 1e6, case.y + 1e9)[seed // 4 % 3]
        found["other units"] = answer(rescaled, case.emission)["found"]
    return found


def report_errors(rows, groups):
    rows = rows.assign(
        all="all", ours=rows["found"] != rows["order"], BIC=rows["bic"] != rows["order"]
    )
    for group in ("all", *groups):
        grouped = rows.groupby(group, observed=True)
        print(grouped[["ours", "BIC"]].sum().assign(series=grouped.size()), end="\n\n")
    bands = pd.cut(rows["confidence"], [0, 0.5, 0.7, 0.9, 0.97, 1.01], right=False)
    right = rows.assign(right=~rows["ours"])
    columns = {
        "series": ("right", "size"),
        "stated": ("confidence", "mean"),
        "right": ("right", "mean"),
    }
    print(right.groupby(bands, observed=True).agg(**columns).round(3))
    confident = right.query("confidence >= 0.9")["right"]
    print(f"At 0.9 or more: {confident.sum()} right of {len(confident)}")
    print(f"Too many states: {(rows['found'] > rows['order']).sum()}")
    print(f"An adjustment called for: {rows['adjusted'].sum()}")
    print(f"Convergence warnings: {rows['warned'].sum()}")


if __name__ == "__main__":
    rows = collect("order", SEEDS, first_fit)
    rows["bic"] = ask_peers("hmmlearn_bic", "parametric", SEEDS.start, SEEDS.stop)
    rows["size"] = pd.cut(rows["n"], [199, 500, 1500, 5000])
    report_errors(rows, ["emission", "size", "kind"])
    for name, found in collect("order_variations", VARIED_SEEDS, variations).items():
        same = (found == rows["found"][found.index])[~np.isnan(found)]
        print(f"Same answer with {name}: {same.sum()} of {len(same)}")
