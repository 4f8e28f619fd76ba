"""With no drift there is no alarm, whatever the column is like. With drift there still is."""

import numpy as np
import pandas as pd
import pytest

import govern


def drift(reference, live, **more):
    def rows(columns):
        size = len(next(iter(columns.values())))
        return pd.DataFrame(columns).assign(p=np.resize([0.2, 0.6], size), y=np.resize([0, 1], size))

    assessed = govern.assess(rows(live), "p", "y", reference=rows(reference), features=list(live), **more)
    return [assessed.get("psi", feature=name) for name in live]


STEPS = np.resize([1.1, 2.2, 3.3], 3000)


@pytest.mark.parametrize("steps", [STEPS, np.resize(np.arange(20) / 10, 3000), np.full(3000, 0.7)])
@pytest.mark.parametrize("moved", [np.float32, lambda x: x + 0.001, lambda x: x - 0.001])
def test_another_rounding_of_the_same_values_is_no_drift(steps, moved):
    assert drift({"x": steps}, {"x": moved(steps)})[0].value == 0
    assert drift({"x": moved(steps)}, {"x": steps})[0].value == 0


def test_a_new_value_between_the_old_ones_is_drift():
    assert drift({"x": STEPS}, {"x": np.where(STEPS == 1.1, 1.6, STEPS)})[0].low > 1


def shops(rng, count, skew, rows):
    chances = 1 / np.arange(1, count + 1) ** skew
    return np.char.add("shop ", rng.choice(count, rows, p=chances / chances.sum()).astype(str))


@pytest.mark.parametrize("count", [3, 60, 900, 10_000])
@pytest.mark.parametrize(("before", "after"), [(2000, 2000), (300, 5000), (5000, 200)])
def test_the_lower_bound_exceeds_five_hundredths_in_at_most_one_window_in_twenty(count, before, after):
    rng = np.random.default_rng(count)
    reference, live = ({f"x{at}": shops(rng, count, at % 2, rows) for at in range(40)} for rows in (before, after))
    assert np.mean([each.low > 0.05 for each in drift(reference, live)]) <= 0.05


@pytest.mark.parametrize("change", ["new shops", "one shop swells"])
def test_drift_among_many_categories_still_shows(change):
    rng = np.random.default_rng(0)
    reference, live = shops(rng, 900, 0, 2000), shops(rng, 900, 0, 2000).astype(object)
    live[:800] = live[:800] + " b" if change == "new shops" else reference[0]
    assert drift({"x": reference}, {"x": live})[0].low > 0.25
