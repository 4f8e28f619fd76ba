"""SQL that gives each prediction its outcome, and its entity's other rows."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from govern.data.rows import CONFLICTING, UNLABELLED
from govern.data.windows import SPANS, Window


def at(moment: datetime) -> str:
    return f"TIMESTAMP '{moment.isoformat(' ')}'"


def known_by(as_of: datetime) -> str:
    return f"(known IS NULL OR known <= {at(as_of)})"


def by_id(distinct: bool) -> str:
    keys = "(SELECT DISTINCT start, id FROM keys)" if distinct else "keys"
    return f"SELECT start, id, label, known FROM {keys} JOIN given USING (id)"


def by_entity(horizon: timedelta, binary: bool) -> str:
    """An outcome answers each of its entity's predictions from the horizon before it. The first event there settles a
    binary prediction, so a later "no" does not undo it; with many classes the first outcome does."""
    settles = "label <> 0" if binary else "true"
    return (
        "SELECT start, keys.id, label, known FROM keys JOIN given ON keys.entity = given.id "
        f'AND known > "time" AND known <= "time" + to_seconds({horizon.total_seconds()}) '
        "WINDOW own AS (PARTITION BY start, keys.id) "
        f"QUALIFY coalesce(known < min(known) FILTER ({settles}) OVER own, true) "
        f"OR ({settles} AND known = min(known) FILTER ({settles}) OVER own)"
    )


def labelled(span: Window, as_of: datetime, within: str, inline: bool) -> str:
    """The predictions `within`, each with the outcome that was known by `as_of`."""
    if inline:
        label = f"(CASE WHEN {known_by(as_of)} THEN label ELSE {UNLABELLED} END)::TINYINT"
        return f"SELECT * EXCLUDE (stamp) REPLACE ({label} AS label), false AS corrected FROM scored WHERE {within}"
    # A later outcome corrects an earlier one. Different outcomes of one time are not guessed at. The label rides in
    # the low bits of the time, so that one pass finds the highest and the lowest label of the latest time.
    order = f"(greatest(least(epoch_us(coalesce(known, TIMESTAMP '1970-01-01')), {2**55}), {-(2**55)}) * 128"
    top, bottom = f"(max({order} + label + 64)) & 127)", f"(max({order} + 63 - label)) & 127)"
    latest = (
        f"SELECT id, CASE WHEN {top} + {bottom} = 127 THEN {top} - 64 ELSE {CONFLICTING} END AS label, "
        "max(known) AS known, max(known) > min(known) AS corrected FROM answers "
        f"WHERE start >= {at(span.start)} AND start < {at(span.end)} AND {known_by(as_of)} GROUP BY id"
    )
    return (
        f"SELECT scored.* EXCLUDE (stamp), coalesce(label, {UNLABELLED})::TINYINT AS label, known, "
        "coalesce(corrected, false) AS corrected "
        f"FROM scored LEFT JOIN ({latest}) USING (id) WHERE {within}"
    )


def with_rescorings(query: str, rescorings: str, as_of: datetime, versioned: bool) -> str:
    """Add whether each row's id was scored in an earlier window too, and whether in a later one."""
    return (
        f"SELECT here.*, coalesce(scored_before, false) AS scored_before, coalesce(next < {at(as_of)}, false) AS "
        f"scored_again FROM ({query}) AS here LEFT JOIN {rescorings} AS other ON here.id = other.id AND "
        f"here.start = other.start{' AND here.version IS NOT DISTINCT FROM other.version' if versioned else ''}"
    )


def with_repeats(query: str, counts: str, starts: Sequence[datetime]) -> str:
    """Add how many rows each row's entity has in each of `starts`: its own window, then earlier ones."""
    sums = ", ".join(f"sum(n) FILTER (start = {at(start)}) AS n{lag}" for lag, start in enumerate(starts))
    reads = ", ".join(
        f"{f'coalesce(n{lag}, {int(lag == 0)})' if lag < len(starts) else 0}::FLOAT AS repeats{lag}"
        for lag in range(SPANS[-1])
    )
    recent = f"SELECT entity, {sums} FROM {counts} WHERE start BETWEEN {at(starts[-1])} AND {at(starts[0])} GROUP BY 1"
    return f"SELECT here.*, {reads} FROM ({query}) AS here LEFT JOIN ({recent}) USING (entity)"
