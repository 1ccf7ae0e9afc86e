"""A fit's decisions, given back to `fit`, repeat it exactly."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mnarimpute as mi
from tests.studies.questionnaires import Questionnaire
from tests.studies.random_tables import SHORT, random_call

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")


def check_repeated(data, **settings):
    """Returns whether there was a first fit to repeat."""
    try:
        first = mi.fit(data, **settings, **SHORT, rng=1)
        expected = first.impute(m=1, rng=2).table(0)
    except mi.MnarImputeError:
        return False
    kept = {key: settings[key] for key in ("design", "nonrespondents") if key in settings}
    again = mi.fit(data, **first.decisions(), **kept, **SHORT, rng=1)
    assert_frame_equal(again.impute(m=1, rng=2).table(0), expected, check_exact=True)
    assert again.decisions() == first.decisions()
    return True


def check_questionnaire(seed):
    """With a date, and with roles that are left open, named in any order, or screened."""
    rng = np.random.default_rng([3, seed])
    data = Questionnaire(rng, faulty=True).data.iloc[-300:]
    data = data.assign(day=pd.Timestamp("2024") + pd.to_timedelta(rng.integers(90, size=300), "D"))
    found = mi.inspect(data)
    roles = found.summary()["role"]
    items, others = (
        rng.permutation(roles.index[roles == r]).tolist() for r in ("item", "covariate")
    )
    settings = [
        {},
        {"items": items[:2]},
        {"items": items[1:], "covariates": [*others, items[0]]},
        {"items": items[:2], "screen": True},
    ][seed % 4]
    return check_repeated(data, columns=found.declared.supposing(found.doubts).columns, **settings)


def test_on_hostile_tables():
    calls = map(random_call, range(40))
    assert sum(check_repeated(data, **settings) for data, settings in calls) >= 15


def test_on_questionnaires():
    assert sum(map(check_questionnaire, range(8))) >= 6
