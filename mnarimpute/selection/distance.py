"""Distance correlation in O(n log n) time and linear memory, on arrays alone.

With a_ij the distance between two rows' covariates and b_ij that between their responses, every
statistic is a function of Σ a_ij b_ij and the row sums a_i and b_i (Székely, Rizzo & Bakirov 2007;
Székely & Rizzo 2014). Numbers lie |x − x′| apart, and two different categories lie 1 apart.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints, Places
from mnarimpute.compiled import inlined, kernel
from mnarimpute.jobs import thread_count

# A distance variance this small beside Σ a_ij² is rounding error: the variable is constant.
_ROUNDING = 1e-13
_BLOCK_CELLS = 2**16  # a block of columns and their sort orders stay in the cache


class Response(NamedTuple):
    """A response with blanks, held as its sorted distinct values so that it is sorted only once."""

    codes: Ints  # (n_rows,) position in `levels`, −1 where blank
    levels: Floats  # (n_levels,) increasing, and of order 1 at most
    to_blank: Floats  # (n_levels,) distance from each level to a nonrespondent's created response
    nominal: bool


class Association(NamedTuple):
    """How each column goes with a response, over the rows where that column is filled."""

    rows: Floats  # (n_responses, n_columns), like all the fields
    tied: Floats  # the share of those rows that hold the column's median value
    median_skew: Floats  # (mean − median) / mean |x − median|, a skewness between −1 and 1
    squared: Floats  # squared distance correlation with the created response
    created: Floats  # n × bias-corrected correlation with the created response,
    answer: Floats  # with the answer among respondents,
    nonresponse: Floats  # and with the response indicator; NaN where a side is constant


class _Sums(NamedTuple):
    """One variable's side of a distance covariance."""

    total: float  # Σ a_ij
    squares: float  # Σ a_ij²
    row_squares: float  # Σ a_i²


def associate(
    columns: Floats, nominal: Flags, responses: list[Response], threads: int | None = None
) -> Association:
    """`columns` is (n_columns, n_rows), NaN where blank. Each is sorted once for all responses."""
    width = max(_BLOCK_CELLS // columns.shape[1], 1)

    def run(start: int) -> list[Floats]:
        block, flags = np.ascontiguousarray(columns[start:][:width]), nominal[start:][:width]
        order = np.argsort(block, axis=1)  # numpy's vectorised sort is far quicker than numba's
        return [_associate(block, order, flags, each) for each in responses]

    with ThreadPoolExecutor(thread_count(threads)) as pool:
        blocks = list(pool.map(run, range(0, len(columns), width)))
    return Association(*np.concatenate(blocks, axis=2).swapaxes(0, 1))


@kernel
def _associate(columns: Floats, order: Ints, nominal: Flags, response: Response) -> Floats:
    n_columns, n_rows = columns.shape
    found = np.full((7, n_columns), np.nan)
    x, codes = np.empty(n_rows), np.empty(n_rows, np.int64)
    for k in range(n_columns):
        column, rows, n = columns[k], order[k], n_rows
        while n > 0 and np.isnan(column[rows[n - 1]]):
            n -= 1
        found[0, k] = n
        if n == 0 or column[rows[0]] == column[rows[n - 1]]:
            continue
        # Centred and scaled, so that sums neither cancel nor overflow.
        middle = column[rows[n // 2]]
        reach = max(abs(column[rows[0]] - middle), abs(column[rows[n - 1]] - middle))
        tied = signed = unsigned = 0.0
        for i in range(n):
            row = np.uint64(rows[i])
            x[i], codes[i] = (column[row] - middle) / reach, response.codes[row]
            tied, signed, unsigned = tied + (x[i] == 0), signed + x[i], unsigned + abs(x[i])
        found[1:3, k] = tied / n, signed / unsigned
        found[3:, k] = _three_associations(x[:n], nominal[k], codes[:n], response)
    return found


@kernel
def _three_associations(
    x: Floats, nominal: bool, codes: Ints, response: Response
) -> tuple[float, float, float, float]:
    """Relate a sorted covariate to the created response, the answer and the response indicator.

    Nonrespondents share one created value, so a pair with one of them in it needs only row sums,
    and a single O(n log n) pass over the respondents serves all three.
    """
    n, ones = x.size, np.ones(x.size)
    a, x_sums = _row_sums(x, ones, nominal)

    x_given, a_all, given = np.empty(n), np.empty(n), np.empty(n, np.uint64)
    m = 0
    for i in range(n):
        x_given[m], a_all[m], given[m] = x[i], a[i], codes[i]
        m += codes[i] >= 0
    x_given, given, blanks = x_given[:m], given[:m], n - m
    counts = np.zeros(response.levels.size)
    for code in given:
        counts[code] += 1.0
    b, y_sums = _row_sums(response.levels, counts, response.nominal)
    a_given, x_given_sums = _row_sums(x_given, ones, nominal) if blanks else (a, x_sums)

    if nominal:
        pairs = y_sums.total - _within_categories(x_given, given, response)
    else:
        pairs = _pair_products(x_given, given, b, response)

    # Over respondents, with d_i the distance to a blank and a_i − a_given_i the sum over blanks.
    d_sum = d_squares = w_squares = rows = w_rows = a_sum = w_across = 0.0
    for i in range(m):
        d, b_i = response.to_blank[given[i]], b[given[i]]
        w_i = b_i + blanks * d
        d_sum += d
        d_squares += d * d
        w_squares += w_i * w_i
        rows += a_given[i] * b_i
        w_rows += a_all[i] * w_i
        a_sum += a_all[i]
        w_across += (a_all[i] - a_given[i]) * d
    a_blank = x_sums.total - a_sum if blanks else 0.0  # d may be vast, and would magnify rounding

    w_sums = _Sums(
        y_sums.total + 2 * blanks * d_sum,
        y_sums.squares + 2 * blanks * d_squares,
        w_squares + blanks * d_sum**2,
    )
    w_pairs, w_rows = pairs + 2 * w_across, w_rows + a_blank * d_sum
    mixed = float(m) * blanks
    flag_sums = _Sums(2 * mixed, 2 * mixed, mixed * n)
    flag_pairs, flag_rows = 2 * (a_sum - x_given_sums.total), a_sum * blanks + a_blank * m
    return (
        _correlation(n, w_pairs, w_rows, x_sums, w_sums, False),
        n * _correlation(n, w_pairs, w_rows, x_sums, w_sums, True),
        m * _correlation(m, pairs, rows, x_given_sums, y_sums, True),
        n * _correlation(n, flag_pairs, flag_rows, x_sums, flag_sums, True),
    )


@inlined
def _covariance(n: float, pairs: float, rows: float, totals: float, corrected: bool) -> float:
    """n² dCov² from Σ a_ij b_ij, Σ a_i b_i and a‥ b‥; bias-corrected, it is n(n − 3) dCov²."""
    if corrected:
        return pairs - 2 * rows / (n - 2) + totals / ((n - 1) * (n - 2))
    return pairs - 2 * rows / n + totals / (n * n)


@kernel
def _correlation(n: int, pairs: float, rows: float, x: _Sums, y: _Sums, corrected: bool) -> float:
    """The squared distance correlation, or NaN when either side does not vary."""
    if n < (4 if corrected else 2):
        return np.nan
    size = float(n)
    xx = _covariance(size, x.squares, x.row_squares, x.total**2, corrected)
    yy = _covariance(size, y.squares, y.row_squares, y.total**2, corrected)
    if xx <= _ROUNDING * x.squares or yy <= _ROUNDING * y.squares:
        return np.nan
    return float(_covariance(size, pairs, rows, x.total * y.total, corrected) / np.sqrt(xx * yy))


@kernel
def _row_sums(values: Floats, counts: Floats, nominal: bool) -> tuple[Floats, _Sums]:
    """Each sorted value's summed distance to all rows, where value i stands for counts[i] rows."""
    size = values.size
    n = first = 0.0
    for i in range(size):
        n += counts[i]
        first += counts[i] * values[i]
    sums = np.empty(size)
    if nominal:
        start, run = 0, 0.0
        for i in range(size):
            run += counts[i]
            if i + 1 == size or values[i + 1] != values[i]:
                sums[start : i + 1] = n - run
                start, run = i + 1, 0.0
    else:
        excess, balance = -n, first  # rows below less rows above; sum above less sum below
        for i in range(size):
            excess += 2 * counts[i]
            balance -= 2 * counts[i] * values[i]
            sums[i] = excess * values[i] + balance
    total = row_squares = spread = 0.0
    for i in range(size):
        total += counts[i] * sums[i]
        row_squares += counts[i] * sums[i] ** 2
        spread += counts[i] * (values[i] - first / n) ** 2
    return sums, _Sums(total, total if nominal else 2 * n * spread, row_squares)


@kernel
def _pair_products(x: Floats, codes: Places, b: Floats, response: Response) -> float:
    """Σ a_ij b_ij for increasing x: it is 2 Σ x_j (2 e_j − b_j), with e_j = Σ_{i<j} b_ij."""
    levels, one = response.levels, np.uint64(1)
    depth = 0
    while 1 << depth < levels.size:
        depth += 1
    # A binary tree over the levels. Each node holds the count and sum of the rows seen so far in
    # its left half. Unlike a Fenwick tree's, its paths have one length and no branch to mispredict.
    leaves = np.uint64(1 << depth)
    counts, sums = np.zeros(leaves), np.zeros(leaves)
    products = seen = 0.0
    for j in range(x.size):
        code = codes[j]
        if response.nominal:
            earlier = j - counts[code]
            counts[code] += 1.0
        else:
            y, node = levels[code], leaves + code
            count_below = sum_below = 0.0
            for _ in range(depth):
                right = float(np.int64(node & one))
                node >>= one
                count_below += right * counts[node]
                sum_below += right * sums[node]
                counts[node] += 1.0 - right
                sums[node] += (1.0 - right) * y
            earlier = y * (2 * count_below - j) + seen - 2 * sum_below
            seen += y
        products += x[j] * (2 * earlier - b[code])
    return 2 * products


@kernel
def _within_categories(x: Floats, codes: Places, response: Response) -> float:
    """Σ b_ij over the pairs of rows that share a category of the sorted x."""
    within, start, ones = 0.0, 0, np.ones(x.size)
    for stop in range(1, x.size + 1):
        if stop == x.size or x[stop] != x[start]:
            values = np.sort(response.levels[codes[start:stop]])
            within += _row_sums(values, ones, response.nominal)[1].total
            start = stop
    return within
