import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mnarimpute as mi
from mnarimpute.constraints.balancing import conditioning_step, reconcile
from mnarimpute.constraints.identities import find_identities

N = 400


@pytest.fixture
def rng():
    return np.random.default_rng(6)


def parts(rng, n=N, zeros=0.0):
    values = rng.lognormal(rng.normal(6, 1, (n, 1)), 1, (n, 3)) * (rng.random((n, 3)) >= zeros)
    return pd.DataFrame(values, columns=list("abc"))


def found(data):
    columns = {name: data[name].to_numpy(float) for name in data}
    steps = {name: float((data[name].dropna() % 1 == 0).all()) for name in data}
    return [rule.text for rule in find_identities(columns, steps)]


def with_gaps(data, rng):
    return data.mask((rng.random(data.shape) < 0.2) | (rng.random((len(data), 1)) < 0.1))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([0, 0.4]))
def test_a_sum_is_found_at_any_magnitude(seed, size, zeros):
    data = parts(rng := np.random.default_rng(seed), 120, zeros) * size
    data = data.assign(t=data.sum(axis=1), other=rng.lognormal(5, size=120))
    assert found(data.mask(rng.random(data.shape) < 0.1)) == ["t = a + b + c"]


def test_rounding_and_a_few_bad_rows_do_not_hide_a_sum(rng):
    data = parts(rng)
    data = data.assign(t=data.sum(axis=1) * np.where(np.arange(N) < 10, 1000, 1)).round()
    assert found(data) == ["t = a + b + c"]


def test_a_part_that_is_nearly_always_zero_is_included(rng):
    data = parts(rng, 6000)
    data.loc[~data.index.isin([1, 2, 3]), "c"] = 0
    assert found(data.assign(t=data.sum(axis=1))) == ["t = a + b + c"]


def test_balances_shares_and_second_breakdowns(rng):
    data = parts(rng)
    total = data.sum(axis=1)
    assert found(data.assign(profit=data.a - data.b)) == ["profit = a - b"]
    assert found(data.div(total / 100, axis=0)) == ["a + b + c = 100"]
    men = total * rng.uniform(0.4, 0.6, N)
    texts = found(data.assign(men=men, women=total - men, t=total))
    assert sorted(texts) == ["t = a + b + c", "t = men + women"]


NEAR_MISSES = {
    "close": lambda rng, d: d.assign(t=d.sum(axis=1) * rng.normal(1, 0.002, len(d))),
    "unrecorded part": lambda rng, d: d.assign(t=d.sum(axis=1) + 50 * (d.index % 4 == 0)),
    "often unchanged": lambda rng, d: d.assign(t=d.a.where(d.index % 10 > 0, d.a * 1.1)),
    "counts": lambda rng, d: pd.DataFrame(rng.poisson(1, (len(d), 8))),
    "rare events": lambda rng, d: pd.DataFrame(rng.poisson(0.05, (len(d), 8))),
    "yes and no": lambda rng, d: pd.DataFrame(rng.integers(0, 2, (len(d), 12))),
    "ratings": lambda rng, d: pd.DataFrame(
        np.round(rng.normal(np.log(d[["a"]]), 0.5, (len(d), 8)))
    ),
}


@pytest.mark.parametrize("shape", NEAR_MISSES)
def test_no_false_identity(rng, shape):
    for n in [12, 30, 100, 1000] * 5:
        assert found(NEAR_MISSES[shape](rng, parts(rng, n))) == []


def test_imputed_rows_keep_an_identity_and_its_zeros(read, rng):
    truth = parts(rng, 1000, zeros=0.3).round()
    truth["t"] = truth.sum(axis=1)
    data = with_gaps(truth, rng)
    tables = read(data, warmup=100, sweeps=50).impute(m=10, rng=1)
    for table in tables:
        assert (table.t == table.a + table.b + table.c).all()
        assert table.ge(0).all(axis=None)
        assert table.equals(table.round())
    for name in data:
        gaps = data[name].isna()
        true = (truth[name][gaps] == 0).mean()
        imputed = np.mean([table[name][gaps] == 0 for table in tables])
        assert abs(imputed - true) < 4 * np.sqrt(true * (1 - true) / gaps.sum())


def test_a_wild_part_is_not_shrunk_to_fit_a_small_total(read, rng):
    """Both draws are within 1 SD of a total of 100, but only the first is anywhere near it."""
    data = parts(rng, zeros=0.3)
    data["t"] = data.sum(axis=1)
    data.loc[0] = np.nan, np.nan, np.nan, 100
    edits = read(data).constraints.edits
    draws = np.array([[60.0, 30, 0, 100], [60, 30, 2000, 100]])
    free, active = np.array([[True, True, True, False]] * 2), np.ones((2, 1), bool)
    values, distance = reconcile(edits, draws, 1.5 * draws, free, active)
    np.testing.assert_allclose(values[:, :3].sum(axis=1), 100)
    assert values[0, 2] == 0
    assert distance[0] < 1 < 10 < distance[1]


def test_a_drawn_total_says_whether_it_is_zero(read, rng):
    parts = rng.lognormal(3, 1, (200, 2)).round(1) * (rng.random((200, 2)) < 0.5)
    data = pd.DataFrame(parts, columns=["a", "b"]).assign(total=parts.sum(axis=1))
    data.iloc[0] = np.nan
    constraints = read(data).constraints
    order = [constraints.table.names.index(name) for name in data]
    drawn = np.empty((3, 3))
    drawn[:, order] = [[4.0, 0, 0], [0, 0, 30], [4, 0, 5]]
    everywhere, active = np.ones((3, 3), bool), np.ones((3, 1), bool)
    values, distance = reconcile(
        constraints.edits, drawn, np.full((3, 3), 20.0), everywhere, active
    )
    assert not values[0].any()
    assert values[2, order[0]] == values[2, order[2]] > 0
    assert (distance < 3).tolist() == [True, False, True]


def test_a_leftover_is_rounding_only_if_the_part_is_never_that_small(read, rng):
    data = parts(rng, zeros=0.3).round()
    data["a"], data["b"] = data.a.where(data.a > 5, 0), rng.poisson(1, N).astype(float)
    data["t"] = data.sum(axis=1) + (np.arange(N) % 10 == 9)
    data.loc[0], data.loc[1] = [np.nan, 2, 500, 503], [40, np.nan, 500, 541]
    table = read(data).impute(m=1)[0]
    assert (table.a[0], table.b[1]) == (0, 1)


def test_the_search_can_be_turned_off(read, rng):
    data = parts(rng)
    assert not read(
        with_gaps(data.assign(t=data.sum(axis=1)), rng), identities=False
    ).constraints.rules


def test_small_counts_keep_their_sum(read, rng):
    truth = pd.DataFrame({"adults": rng.integers(1, 3, N), "children": rng.poisson(1, N)})
    table = read(with_gaps(truth.assign(people=truth.sum(axis=1)), rng)).impute(m=1)[0]
    assert (table.people == table.adults + table.children).all()
    assert table.adults.isin([1, 2]).all()


def test_a_count_stays_whole_in_a_sum_with_fractions(read, rng):
    truth = pd.DataFrame({"staff": rng.poisson(4, N), "part_time": rng.random(N)})
    table = read(with_gaps(truth.assign(total=truth.sum(axis=1)), rng)).impute(m=1)[0]
    np.testing.assert_allclose(table.total, table.staff + table.part_time)
    assert table.staff.equals(table.staff.round())


def test_an_identity_outranks_a_bound_that_was_only_inferred(read, rng):
    data = pd.DataFrame({"a": rng.uniform(0.1, 9, 40), "b": rng.normal(20, 2, 40)})
    data["c"] = data.a + data.b
    data.loc[0] = np.nan, 20, 19.5
    assert read(data).impute(m=1)[0].a[0] == -0.5


def test_inequalities_are_kept_without_a_heap_at_the_limit(read, rng):
    staff = np.round(rng.lognormal(3, 1, N)) + 1
    data = with_gaps(pd.DataFrame({"staff": staff, "wages": staff * rng.uniform(20, 60, N)}), rng)
    table = read(data, rules=["20 <= wages / staff <= 60"]).impute(m=1)[0]
    ratio = table.wages / table.staff
    assert ratio.between(20, 60).all()
    assert ratio.round(6).nunique() == N


def test_rows_that_break_a_rule_are_reported_and_left(read, rng):
    data = parts(rng).round()
    data["t"] = data.sum(axis=1)
    data.loc[3, "t"] += 500
    data.loc[5] = 10, np.nan, 10, 15
    with pytest.warns(mi.DataWarning, match=r"2 row\(s\) break t = a \+ b \+ c"):
        fit = read(data)
    assert fit.violations().index.tolist() == [3, 5]
    pd.testing.assert_frame_equal(fit.impute(m=1)[0], data.fillna(0))


def test_rules_that_contradict_each_other_are_refused(read, rng):
    with pytest.raises(mi.RuleError, match=r"No row can keep all of the rules 'a < b'.* 'b < a'"):
        read(with_gaps(parts(rng, 40), rng), rules=["a < b", "b < a"])


def test_the_conditioning_step_is_the_normal_conditional():
    """Given y₁ + y₂ = 0 with variances 1 and 3, a miss of 8 is shared 1 to 3."""
    step = conditioning_step(np.ones((1, 1, 2)), np.array([[1.0, 3.0]]), np.array([[8.0]]))
    np.testing.assert_allclose(step, [[-2, -6]])
