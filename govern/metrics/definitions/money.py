"""What decisions cost, and the threshold that would cost least."""

from collections.abc import Callable

import numpy as np

from govern.config.task import Amount, Cells, Costs, Task
from govern.metrics.definitions.calibration import SKEWED
from govern.metrics.definitions.decisions import CELLS, DECIDED
from govern.metrics.evidence.sample import Sample, Undefined
from govern.metrics.registry import Group, metric
from govern.metrics.stats.intervals import Estimate, of_cells, skewed_mean

PRICED = f"{DECIDED} costs"
Prices = dict[str, np.ndarray | float]
"""The whole cost of a row that lands in each cell: `tn`, `fp`, `fn` and `tp`."""
NAMES = {"tn": "true_negative", "fp": "false_positive", "fn": "false_negative", "tp": "true_positive"}


def prices(task: Task, column: Callable[[str], np.ndarray | float]) -> Prices:
    def worth(amount: Amount | None) -> np.ndarray | float:
        return 0.0 if amount is None else amount.times * (column(amount.column) if amount.column else 1.0)

    costs, profits = task.costs or Costs(), task.profits or Cells()
    cell = {short: worth(getattr(costs, name)) - worth(getattr(profits, name)) for short, name in NAMES.items()}
    # An action that fails leaves the event as if it had been missed.
    caught = costs.success_rate * cell["tp"] + (1 - costs.success_rate) * cell["fn"]
    return cell | {"tp": caught + worth(costs.action), "fp": cell["fp"] + worth(costs.action)}


def prices_of(sample: Sample, task: Task) -> Prices:
    if task.money_columns:
        return {cell: sample.value(cell, "the column of amounts is missing") for cell in NAMES}
    return prices(task, lambda name: 1.0)


def mean_prices(sample: Sample, task: Task) -> dict[str, float]:
    return {
        cell: sample.sum(np.broadcast_to(price, len(sample))) / sample.total
        for cell, price in prices_of(sample, task).items()
    }


def paid(price: Prices, event: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """Each row's cost. `event` may be a chance."""
    return np.asarray(
        event * np.where(flagged, price["tp"], price["fn"])
        + (1.0 - event) * np.where(flagged, price["fp"], price["tn"])
    )


def cost_matrix(task: Task) -> np.ndarray:
    given = (task.costs and task.costs.matrix) or {}
    return np.array([[given.get(actual, {}).get(chosen, 0.0) for chosen in task.classes] for actual in task.classes])


def break_even(price: dict[str, float]) -> float:
    """The chance of an event above which flagging costs less than not flagging."""
    waste, saving = price["fp"] - price["tn"], price["fn"] - price["tp"]
    if waste <= 0 or saving <= 0:
        raise Undefined("with these costs one decision is always the better")
    return waste / (waste + saving)


def _mean_cost(sample: Sample, task: Task, cost: np.ndarray, square: np.ndarray) -> Estimate:
    value = sample.sum(cost) / sample.total
    reach = [float(end(price)) for price in prices_of(sample, task).values() for end in (np.min, np.max)]
    variance = sample.sum2(square - 2 * value * cost + value**2) / sample.sum2()
    return skewed_mean(value, variance, (min(reach), max(reach)), sample)


@metric("the cost per row", SKEWED, PRICED, better="lower")
def expected_cost(group: Group) -> Estimate:
    """What the decisions cost per row, given the outcomes. A profit is a negative cost."""
    if group.task.classes:
        (weights, squares, _), price, known = group.tally.matrix, cost_matrix(group.task), group.sample.known
        value = float((weights * price).sum()) / known.total
        return skewed_mean(
            value, float((squares * (price - value) ** 2).sum() / squares.sum()), (price.min(), price.max()), known
        )
    rows = group.sample.coarse.known
    cost = paid(prices_of(rows, group.task), rows.event, rows.flagged)
    return _mean_cost(rows, group.task, cost, rows.extra.get("cost2", cost**2))


@metric("the total cost", SKEWED, PRICED, pooled=False, better="lower")
def total_cost(group: Group) -> Estimate:
    """That cost summed over the rows with outcomes."""
    return expected_cost(group).map(lambda cost: cost * group.sample.known.total)


@metric("the total profit", SKEWED, PRICED, pooled=False, better="higher")
def total_profit(group: Group) -> Estimate:
    """The total cost with its sign turned."""
    return total_cost(group).map(lambda cost: 0.0 - cost)


@metric("the cost per row that the scores promised", SKEWED, f"{PRICED} probabilities binary", better="lower")
def predicted_cost(group: Group) -> Estimate:
    """The cost per row of the same decisions, had each score been the true chance."""
    rows = group.sample.known
    cost = paid(prices_of(rows, group.task), rows.score, rows.flagged)
    return _mean_cost(rows, group.task, cost, cost**2)


@metric("the cost per row beyond what the scores promised", SKEWED, f"{PRICED} probabilities binary", better="lower")
def cost_overrun(group: Group) -> Estimate:
    """Realised minus predicted cost per row."""
    promised = predicted_cost(group).value
    return expected_cost(group).map(lambda cost: cost - promised)


@metric("the cost per row with human review", SKEWED, f"{PRICED} review", better="lower")
def cost_with_review(group: Group) -> Estimate:
    """The cost per row if a reviewer, for `costs.review` each, decided every row in `review_band` rightly."""
    rows = group.sample.known
    price, reviewed = prices_of(rows, group.task), rows.value("review", "no review band")
    right = paid(price, rows.event, rows.event) + (group.task.costs.review if group.task.costs else 0)
    alone = paid(price, rows.event, rows.flagged)
    return _mean_cost(
        rows, group.task, reviewed * right + (1 - reviewed) * alone, reviewed * right**2 + (1 - reviewed) * alone**2
    )


def cost_curve(sample: Sample, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct score, then one above them all, with the cost per row of using it as the threshold."""
    rows = sample.known
    price = prices_of(rows, task)
    left, chosen = (paid(price, rows.event, np.array(flag)) * rows.weight for flag in (False, True))
    firsts = np.flatnonzero(np.diff(rows.score, prepend=-np.inf, append=np.inf))
    cost = chosen.sum() + np.r_[0, np.cumsum(left - chosen)][firsts]
    return np.r_[rows.score, np.nextafter(rows.score[-1], np.inf)][firsts], cost / rows.total


def cheapest_threshold(sample: Sample, task: Task) -> float:
    thresholds, cost = cost_curve(sample, task)
    return float(thresholds[cost.argmin()])


@metric("the cheapest threshold", None, "outcomes costs binary")
def best_threshold(group: Group) -> Estimate:
    """The threshold that would have cost least on these rows."""
    return Estimate(cheapest_threshold(group.sample, group.task), group.sample.known.n)


@metric("the break-even threshold", None, "costs probabilities binary")
def cost_threshold(group: Group) -> Estimate:
    """The threshold that costs least when scores are calibrated: waste / (waste + saving)."""
    if group.sample.total <= 0:
        raise Undefined("no rows")
    return Estimate(break_even(mean_prices(group.sample.coarse, group.task)), group.sample.n)


def benefit(cells: np.ndarray, threshold: float) -> np.ndarray:
    return np.asarray((cells[:, 1, 1] - cells[:, 0, 1] * threshold / (1 - threshold)) / cells.sum(axis=(1, 2)))


@metric("net benefit", CELLS, f"{DECIDED} probabilities binary", better="higher")
def net_benefit(group: Group) -> Estimate:
    """(tp - fp x odds of the threshold) / n: the decision curve's value at the threshold."""
    threshold = group.threshold
    if threshold is None or threshold >= 1:
        raise Undefined("the threshold is 1")
    return of_cells(lambda cells: benefit(cells, threshold), group.sample.cells, "no outcomes").needing_events(
        group.sample
    )
