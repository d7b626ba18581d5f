"""Each prior, as the compiled sampler sees it, against the one that PyMC gets."""

import numpy as np
import pymc as pm
import pytest

from pymc_hmm_overfit.kernels.newton import Priors, log_priors
from pymc_hmm_overfit.laws import priors
from tests.helpers import INTERPRETED


@pytest.mark.parametrize(
    ("prior", "link", "span"),
    [
        (priors.Normal(3.0, 2.0), priors.IDENTITY, (-20, 20)),
        (priors.LogNormal(3.0, 1.5), priors.LOG, (-12, 14)),
        (priors.Gamma(1.5, 0.2), priors.LOG, (-15, 6)),
        (priors.Variance(1.0, 2.0, 0.0), priors.LOG, (-2, 12)),
        (priors.Variance(1.5, 2.0, 1.2), priors.LOG, (np.log(1.2) + 1e-12, 12)),
        (priors.Beta(2.0, 49.0), priors.LOGIT, (-15, 3)),
        (priors.Direction(1.0, 2.0), priors.ANGLE, (-3.14159265, 3.14159265)),
    ],
)
def test_the_shape_integrates_to_one_and_is_the_pymc_prior(prior, link, span):
    x = np.linspace(*span, 20_001)
    packed = Priors(np.array([prior.shape], float), np.array([-1]), np.array([True]))
    found = log_priors(x[None, None], packed)[0, 0]
    assert np.trapezoid(np.exp(found), x) == pytest.approx(1, abs=1e-6)

    with pm.Model(coords={"point": range(len(x))}) as model:
        prior.to_pymc("sigma", ("point",))
    (free,) = model.free_RVs
    values = prior.variables("sigma", link.inverse(x))[free.name]
    expected = pm.logp(free, values).eval(mode=INTERPRETED) + np.log(np.gradient(values, x))
    np.testing.assert_allclose(found[1:-1], expected[1:-1], atol=1e-5)
