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


def with_outliers(law: Law, y: Floats) -> Law | None:
    """Let the law have outliers, from one that spans the values ``y``; None if it cannot."""
    centre, exact = float(np.median(y)), {"resolution": 0.0}
    reach = float(np.abs(y - centre).max())
    broad: tuple[Law, dict[str, float]] | None = {
        REAL: (StudentT(), {"mu": centre, "sigma": reach / 2, "nu": 4.0}),
        POSITIVE: (Gamma(), {"mu": y.max() / 2, "alpha": 1.5} | exact),
        UNIT: (Beta(), {"mu": 0.5, "nu": 2.0} | exact),
        COUNTS: (NegativeBinomial(), {"mu": (y.max() + 1) / 2, "alpha": 1.5}),
        ANGLES: (VonMises(), {"mu": 0.0, "kappa": 1e-6} | exact),
    }.get(law.support)
    return None if broad is None or "trials" in law.givens else WithOutliers(law, *broad)
