"""Gassiat and Rousseau's count of the states that are neither empty nor merged."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.theory.assumptions import rate_exponent
from pymc_hmm_overfit.theory.risk import risks
from pymc_hmm_overfit.validation import check_choice


def count_groups(stationary: Floats, parameters: Floats, u: float, c: float) -> Ints:
    """Return the paper's ``L`` from (draw, state) and (draw, state, parameter)."""
    counts = []
    for law, rows in zip(
        *(np.array_split(x, 1 + len(x) // 256) for x in (stationary, parameters)), strict=True
    ):
        kept = law >= u * c
        distances = sum((x[:, :, None] - x[:, None, :]) ** 2 for x in np.moveaxis(rows, -1, 0))
        # members[:, j, i] says that i is in the paper's set A_j.
        members = (law[:, None, :] * distances <= u * np.sqrt(c)) & kept[:, None] & kept[..., None]
        joined = members @ members.mT
        for _ in range(law.shape[1].bit_length()):
            joined = joined @ joined
        counts.append((kept & (joined.argmax(axis=-1) == np.arange(law.shape[1]))).sum(axis=1))
    return np.concatenate(counts)


def _positive(name: str, value: float) -> float:
    if not 0 < value < np.inf:
        raise ValueError(f"`{name}` must be positive, not {value!r}.")
    return float(value)


def choose_u(draws: Posterior, u: str | float) -> float:
    """Return the scale below which differences count as noise."""
    if not isinstance(u, str):
        return _positive("u", u)
    check_choice("u", u, ("risk", "rate"))
    if u == "risk":
        return float(risks(draws, None, length=2)[0].mean())
    exponent = rate_exponent(draws.transition_prior, draws.n_parameters)
    if exponent is None:
        raise ValueError(
            'u="rate" needs a transition prior that has a rate in the paper: ExponentialSimplex, '
            "or a Dirichlet whose parameters exceed `consistent_concentration`."
        )
    n_steps = draws.data.observed.sum()
    return float((n_steps / np.log(n_steps)) ** -exponent)


def choose_c(draws: Posterior, c: str | float) -> float:
    """Return the slowly growing factor of the thresholds."""
    if not isinstance(c, str):
        return _positive("c", c)
    divisors = {"sqrt_log_n": 1, "sqrt_log_n_over_k": draws.n_states}
    check_choice("c", c, divisors)
    return float(np.sqrt(np.log(draws.data.observed.sum())) / divisors[c])
