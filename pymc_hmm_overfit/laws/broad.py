"""The broad law that outliers come from, for each kind of support."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.laws.base import ANGLES, COUNTS, POSITIVE, REAL, UNIT, Law
from pymc_hmm_overfit.laws.beta import Beta
from pymc_hmm_overfit.laws.extended import WithOutliers
from pymc_hmm_overfit.laws.gamma import Gamma
from pymc_hmm_overfit.laws.negative_binomial import NegativeBinomial
from pymc_hmm_overfit.laws.student_t import StudentT
from pymc_hmm_overfit.laws.vonmises import VonMises

_FENCE = 1.5
"""Values are far out beyond this many times the distance within which 97.5% of them lie."""


def _far_values(y: Floats) -> tuple[float, float]:
    """Return the mean of the values that are far out, and a generous spread about it."""
    distances = abs(y - np.median(y))
    fence = min(_FENCE * np.quantile(distances, 0.975), np.sort(distances)[-3:][0])
    far = y[distances >= fence]
    return float(far.mean()), float(max(1.3 * far.std(), abs(far - np.median(y)).mean() / 3))


def with_outliers(law: Law, y: Floats) -> Law | None:
    """Let the law have outliers, from one that spans the farthest of ``y``; None if it cannot."""
    (mean, sd), exact = _far_values(y), {"resolution": 0.0}
    shape = max(1.0, (mean / (sd or 1)) ** 2)
    broad: tuple[Law, dict[str, float]] | None = {
        REAL: (StudentT(), {"mu": mean, "sigma": sd or 1.0, "nu": 4.0}),
        POSITIVE: (Gamma(), {"mu": mean or 1.0, "alpha": shape} | exact),
        UNIT: (Beta(), {"mu": 0.5, "nu": 2.0} | exact),
        COUNTS: (NegativeBinomial(), {"mu": mean + 0.5, "alpha": shape}),
        ANGLES: (VonMises(), {"mu": 0.0, "kappa": 1e-6} | exact),
    }.get(law.support)
    return None if broad is None or "trials" in law.givens else WithOutliers(law, *broad)
