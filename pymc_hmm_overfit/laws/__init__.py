"""The laws of one observation, one to a file. To add one, write it and list it here."""

from pymc_hmm_overfit.laws.base import Law
from pymc_hmm_overfit.laws.beta import Beta
from pymc_hmm_overfit.laws.binomial import Bernoulli, Binomial
from pymc_hmm_overfit.laws.extended import ZeroInflated
from pymc_hmm_overfit.laws.gamma import Gamma
from pymc_hmm_overfit.laws.lognormal import LogNormal
from pymc_hmm_overfit.laws.negative_binomial import NegativeBinomial
from pymc_hmm_overfit.laws.normal import Normal
from pymc_hmm_overfit.laws.poisson import Poisson
from pymc_hmm_overfit.laws.skew_t import SkewT
from pymc_hmm_overfit.laws.student_t import StudentT
from pymc_hmm_overfit.laws.vonmises import VonMises
from pymc_hmm_overfit.laws.wrapped_cauchy import WrappedCauchy

LAWS: dict[str, Law] = {
    law.name: law
    for law in (
        Normal(),
        StudentT(),
        SkewT(),
        Gamma(),
        LogNormal(),
        Beta(),
        VonMises(),
        WrappedCauchy(),
        Poisson(),
        NegativeBinomial(),
        ZeroInflated(Poisson()),
        ZeroInflated(NegativeBinomial()),
        Bernoulli(),
        Binomial(),
    )
}
