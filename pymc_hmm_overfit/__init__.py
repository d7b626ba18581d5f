"""Bayesian hidden Markov models for PyMC that say how many states there are."""

from importlib.metadata import version

from pymc_hmm_overfit import datasets
from pymc_hmm_overfit.analysis.checks import compute_log_likelihood, pseudo_residuals, score
from pymc_hmm_overfit.analysis.convergence import ConvergenceWarning
from pymc_hmm_overfit.analysis.densities import emission_density
from pymc_hmm_overfit.analysis.effects import effects
from pymc_hmm_overfit.analysis.forecast import forecast
from pymc_hmm_overfit.analysis.online import Online, online
from pymc_hmm_overfit.analysis.states import (
    dwell_times,
    sample_states,
    segments,
    state_probabilities,
    viterbi,
)
from pymc_hmm_overfit.distributions.channels import Channels
from pymc_hmm_overfit.distributions.hidden_markov import HiddenMarkov
from pymc_hmm_overfit.fitting.fit import fit
from pymc_hmm_overfit.fitting.many import fit_many
from pymc_hmm_overfit.fitting.model import build_model, default_priors, model_of
from pymc_hmm_overfit.fitting.pieces import (
    discrete_emission,
    mixture_emission,
    translated_emission,
)
from pymc_hmm_overfit.fitting.printing import Summary
from pymc_hmm_overfit.fitting.reduce import reduce
from pymc_hmm_overfit.fitting.study import simulation_study
from pymc_hmm_overfit.fitting.summary import summary
from pymc_hmm_overfit.labels.relabel import relabel
from pymc_hmm_overfit.ops.stationary import stationary_distribution
from pymc_hmm_overfit.order.posterior import TooFewStatesWarning, order_posterior
from pymc_hmm_overfit.plots.dwell import plot_dwell
from pymc_hmm_overfit.plots.effects import plot_effects
from pymc_hmm_overfit.plots.emissions import plot_emissions
from pymc_hmm_overfit.plots.forecast import plot_forecast
from pymc_hmm_overfit.plots.order import plot_order
from pymc_hmm_overfit.plots.residuals import plot_residuals
from pymc_hmm_overfit.plots.risk import plot_risk
from pymc_hmm_overfit.plots.states import plot_states
from pymc_hmm_overfit.plots.track import plot_track
from pymc_hmm_overfit.plots.transition import plot_transition
from pymc_hmm_overfit.priors.simplex import ExponentialSimplex, TruncatedDirichlet
from pymc_hmm_overfit.priors.transition import consistent_concentration, sticky_concentration
from pymc_hmm_overfit.theory.assumptions import check_assumptions, mixing_rate
from pymc_hmm_overfit.theory.risk import marginal_distance, marginal_risk

__version__ = version("pymc-hmm-overfit")

__all__ = [
    "Channels",
    "ConvergenceWarning",
    "ExponentialSimplex",
    "HiddenMarkov",
    "Online",
    "Summary",
    "TooFewStatesWarning",
    "TruncatedDirichlet",
    "build_model",
    "check_assumptions",
    "compute_log_likelihood",
    "consistent_concentration",
    "datasets",
    "default_priors",
    "discrete_emission",
    "dwell_times",
    "effects",
    "emission_density",
    "fit",
    "fit_many",
    "forecast",
    "marginal_distance",
    "marginal_risk",
    "mixing_rate",
    "mixture_emission",
    "model_of",
    "online",
    "order_posterior",
    "plot_dwell",
    "plot_effects",
    "plot_emissions",
    "plot_forecast",
    "plot_order",
    "plot_residuals",
    "plot_risk",
    "plot_states",
    "plot_track",
    "plot_transition",
    "pseudo_residuals",
    "reduce",
    "relabel",
    "sample_states",
    "score",
    "segments",
    "simulation_study",
    "state_probabilities",
    "stationary_distribution",
    "sticky_concentration",
    "summary",
    "translated_emission",
    "viterbi",
]
