"""Is the compiled sampler right? Calibration, and agreement with NUTS, for each family and part.

Run as ``python -m benchmarks.calibration [simulation | nuts] [case ...]``.
"""

import sys
import warnings

import arviz as az
import numpy as np
from scipy import stats

import pymc_hmm_overfit as ph
from tests import calibration
from tests.parts.cases import CASES, arguments, table

N_FROM_THE_TRUTH, N_FROM_AFAR = 500, 60


def by_simulation(options):
    scores, _ = calibration.drifts(options, N_FROM_THE_TRUTH, sweeps=6, seed=1)
    ranks = calibration.ranks(options, N_FROM_AFAR, sweeps=500, n_chains=4, seed=2)
    levels = {name: stats.kstest(own, "uniform").pvalue for name, own in ranks.items()}
    worst, least = max(scores, key=lambda name: abs(scores[name])), min(levels, key=levels.get)
    return (
        f"largest of {len(scores)} drifts z = {scores[worst]:.1f} ({worst}); "
        f"smallest of {len(levels)} rank tests p = {levels[least]:.4f} ({least})"
    )


def _summary(idata):
    """Take directions as points on the circle, and leave out what has no labels or no moments."""
    posterior, angles = idata["posterior"].to_dataset(), ("vonmises", "wrapped_cauchy")
    names = [n for n in posterior if not n.endswith(("variance", "_free")) and "_from_" not in n]
    posterior = posterior[[n for n in names if "component" not in posterior[n].dims]]
    for name in {"mu", "angle_mu"} & set(posterior) if idata.attrs["family"] in angles else ():
        posterior[f"{name}_sine"], posterior[name] = (
            np.sin(posterior[name]),
            np.cos(posterior[name]),
        )
    summary = az.summary(posterior, kind="all", round_to="none")
    return summary[summary["sd"] > 1e-12]


def by_nuts(options):
    frame, options = arguments(options, table(12, 25, options.get("n_states", 2)))
    fits = [
        ph.fit(frame, **options, **more, chains=2, cores=1, random_seed=1, progressbar=False)
        for more in ({"draws": 4000, "thin": 2}, {"sampler": "nuts", "tune": 400})
    ]
    for idata in fits:
        family = options["emission"]
        idata.attrs["family"] = family if isinstance(family, str) else family.get("angle")
    gibbs, nuts = map(_summary, fits)
    found = [f"{len(gibbs)} quantities"]
    for moment in ("mean", "sd"):
        errors = np.hypot(gibbs[f"mcse_{moment}"], nuts[f"mcse_{moment}"])
        scores = (gibbs[moment] - nuts[moment]).abs() / errors
        found.append(f"{moment}s within z = {scores.max():.1f} ({scores.idxmax()})")
    found.append(
        f"largest shift {((gibbs['mean'] - nuts['mean']).abs() / nuts['sd']).max():.2f} sd"
    )
    return "; ".join([*found, f"{int(fits[1].sample_stats['diverging'].sum())} divergences"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", ph.ConvergenceWarning)
    checks = {"simulation": by_simulation, "nuts": by_nuts}
    for kind in [word for word in sys.argv if word in checks] or checks:
        for name in [word for word in sys.argv if word in CASES] or CASES:
            print(f"{kind}, {name}: {checks[kind](CASES[name])}", flush=True)
