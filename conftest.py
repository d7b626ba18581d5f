import numpy as np
import pymc as pm
import pytest

import pymc_hmm_overfit as ph


@pytest.fixture(autouse=True, scope="session")
def _docstring_names(doctest_namespace):
    doctest_namespace.update(np=np, pm=pm, ph=ph)
