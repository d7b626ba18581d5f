"""``build_model`` has the variables and the likelihood of the model that ``fit`` samples."""

import numpy as np
import pymc as pm
import pytest

from pymc_hmm_overfit.kernels.random import new_streams
from pymc_hmm_overfit.parts.pymc_form import pymc_model
from pymc_hmm_overfit.parts.starts import parameters_for
from tests.helpers import INTERPRETED
from tests.parts.cases import CASES, case, hmm_of

DWELL = {"dwell": "negative_binomial"}
TERMS = "x * kind + cyclic(time, 4) + s(exposure) + (x | id)"
MIXED = {"or_zero": "gamma", "angle": "wrapped_cauchy", "count": "discrete", "real": "mixture"}
COMBINATIONS = {
    "emission_terms": case("real", "student_t", f"real ~ {TERMS} + lag(real, 1)", "real.nu ~ z"),
    "shared_terms": case("angle", "vonmises", f"angle ~ {TERMS}", shared="mu"),
    "transition_terms": case(
        "", {"real": "normal"}, f"transition ~ {TERMS} + lag(real, 1) + offset(z)"
    ),
    "initial_terms": case("real", "normal", "initial ~ z + (1 | id) + offset(x)", n_states=3),
    "mass_terms": case("or_ends", "beta", "or_ends.psi ~ x", "or_ends ~ offset(z)", outliers=True),
    "known_sigma": case("real", "normal", "real ~ offset(x)", priors={"sigma": 1.5}),
    "alike_normal": case("real rounded", "normal", priors={"sigma": [1, 2]}),
    "alike_floors": case("real rounded", "normal", outliers=True, **DWELL),
    "alike_masses": case("positive or_zero", "gamma", shared="alpha"),
    "alike_angles": case("angle share", "vonmises", outliers=True),
    "alike_trials": case("successes binary", "binomial", trials=12),
    "all_channels": case("count sparse", "zero_inflated_poisson", "y ~ x", outliers=True),
    "whole_channels": case("label binary", "categorical", **DWELL),
    "mixed": case("", MIXED, "or_zero ~ x", autoregression=1, outliers=True),
    "trials": case("successes", "binomial", "y ~ x", trials="trials", autoregression=1),
    "stationary_lags": case("share", "beta", autoregression=2, initial="stationary"),
    "known_dwell": case("real", "normal", "initial ~ z", known_states="known", **DWELL),
    "known_markov": case("real", "normal", "initial ~ z", known_states="known"),
    "everything": case(
        "",
        {"or_zero": "lognormal", "sparse": "zero_inflated_negative_binomial"},
        "or_zero ~ x + (1 | id)",
        "sparse.psi ~ kind",
        "transition ~ x + (1 | id)",
        "initial ~ z",
        shared=["phi", "x"],
        autoregression=1,
        outliers=True,
        allowed="left_to_right",
        **DWELL,
    ),
    "one_correlated": case("real other", "mvnormal", "real ~ s(x)", "other ~ 1", shared="other_mu"),
    "correlated_dwell": case("real other rounded", "mvnormal", autoregression=1, **DWELL),
    "one_state": case("real", "normal", "y ~ x", "transition ~ x", autoregression=1, n_states=1),
}


@pytest.mark.parametrize("name", CASES | COMBINATIONS)
def test_variables_and_likelihood_at_a_draw(name):
    hmm, rng = hmm_of((CASES | COMBINATIONS)[name]), np.random.default_rng(0)
    path = np.sort(rng.integers(hmm.n_states, size=(1, len(hmm.data.values))))
    draw = parameters_for(new_streams(rng, 1), hmm, path)
    model, variables = pymc_model(hmm), hmm.variables(draw)
    assert {variable.name for variable in model.unobserved_RVs} == set(variables)
    for key, dims in model.named_vars_to_dims.items():
        assert key == "y" or variables[key][0] == dims
    for theta, again in zip(draw, hmm.pack({k: x for k, (_, x) in variables.items()}), strict=True):
        np.testing.assert_allclose(np.exp(1j * again), np.exp(1j * theta), atol=1e-9)

    y = model["y"]
    log_likelihood = pm.logp(y, model.rvs_to_values[y], warn_rvs=False) + sum(model.potentials)
    outputs = [log_likelihood, *model.deterministics]
    function = pm.compile(model.free_RVs, outputs, mode=INTERPRETED, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        found, *values = function(*(variables[rv.name][1][0] for rv in model.free_RVs))
    assert found == pytest.approx(hmm.passes(draw).log_likelihoods()[0], abs=1e-6)
    for variable, value in zip(model.deterministics, values, strict=True):
        expected = variables[variable.name][1][0]
        np.testing.assert_allclose(value, expected, atol=1e-9, err_msg=variable.name, strict=True)
