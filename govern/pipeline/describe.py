"""How a monitor's log was understood, for a person to check; and its suite, tried on the reference."""

from collections.abc import Iterator

from govern.data.inputs import Inputs
from govern.data.log import ScoringLog
from govern.data.sources.files import Files
from govern.data.sources.table import place_of
from govern.integrations.expectations import Suite, columns_read, frame_of
from govern.pipeline.log_reader import LogReader

BASES = {"types": "`types`", "no values": "default, since it has no values"}
MOST_SKIPPED = 5


def _logged_as(inputs: Inputs, name: str) -> str:
    table = inputs.first if name in inputs.first else inputs.outcomes
    kinds = ("text" if each[name].type == "VARCHAR" else each[name].type.lower() for each in table.having(name))
    return ", ".join(dict.fromkeys(kinds)) or "absent"


def schema_lines(log: ScoringLog) -> list[tuple[str, ...]]:
    """For each column: its name, how the source has it, how it is read, and by what."""
    named = log.task.columns
    lines: list[tuple[str, ...]] = []
    for label, name in named.score.items():
        lines.append((name, _logged_as(log.inputs, name), f"score of {label}" if label else "score", "`columns`"))
    for role, name in named:
        if role != "score" and name:
            lines.append((name, _logged_as(log.inputs, name), role.replace("_", " "), "`columns`"))
    for name, typed in log.reading.schema.types.items():
        lines.append((name, _logged_as(log.inputs, name), typed.kind, BASES.get(typed.basis, typed.basis)))
    return lines


def _outcomes(log: ScoringLog) -> Iterator[str]:
    names, rows = log.reading.labels.names, sum(log.index.sizes.values())
    outcome = log.task.columns.outcome
    if log.task.classes:
        yield f"The classes in '{outcome}' are {', '.join(names)}."
    else:
        rest = "silence is none" if log.task.positives_only else f"'{names[0]}' is none"
        yield f"The event is '{outcome}' = '{names[1]}'; {rest}."
    answered, given, used = log.index.matched()
    text = f"{answered:,} of {rows:,} predictions ({answered / rows:.1%}) have an outcome."
    if log.index.given:
        share = f" ({used / given:.1%})" if given else ""
        text += f" {used:,} of {given:,} outcomes{share} match a prediction by '{log.inputs.matched_by}'."
    yield text


def _left_out(reader: LogReader) -> Iterator[str]:
    for origin in reader.origins.values():
        while not isinstance(origin, Files) and hasattr(origin, "origin"):
            origin = origin.origin
        if isinstance(origin, Files) and (
            skipped := [each for each in origin.storage.files if each not in origin.parts]
        ):
            more = f" and {len(skipped) - MOST_SKIPPED} more" if len(skipped) > MOST_SKIPPED else ""
            yield f"Skipped, as not data: {', '.join(place_of(each, each) for each in skipped[:MOST_SKIPPED])}{more}."


def facts(reader: LogReader) -> Iterator[str]:
    log = reader.log
    first, last = log.index.time_range
    yield f"Times run from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}, in {log.task.timezone}."
    yield from _outcomes(log)
    yield from _left_out(reader)
    latest = log.windows()[-1]
    sifted = log.sift(log.rows(latest))
    if not sifted.valid:
        yield f"{latest.name}, the newest {log.task.window}, would be quarantined. {sifted.failure(log.label)}"
    elif tolerated := [check.detail for check in sifted.checks if check.detail]:
        yield f"Set aside in {latest.name}, the newest {log.task.window}: {'; '.join(tolerated)}."


def try_suite(suite: Suite, log: ScoringLog) -> tuple[list[str], list[str]]:
    """Problems and notes. A reference is another table from another time, so only its values are tried."""
    if log.reference is None:
        return [], ["The suite was not tried, since there is no reference."]
    rows, named = log.reference.rows(), log.task.columns
    frame = frame_of(rows, log.reference.as_logged(rows), log.task, suite.columns)
    tried = set(frame.columns) - {named.time, "time", named.id, "id", named.version, "version"}
    due = [at for at, each in enumerate(suite.file.expectations) if each.columns and set(columns_read(each)) <= tried]
    problems: list[str] = []
    notes = [f"{len(due)} of the suite's {len(suite.file.expectations)} expectations were tried on the reference."]
    for at, check in suite.run(due, frame, log.header, ()).items():
        if check.passed:
            continue
        message = suite.document.problem(("expectations", at), f"the reference fails '{check.name}': {check.detail}.")
        columns = [name for name in suite.file.expectations[at].columns if name in log.inputs.first]
        tables = (log.inputs.first, log.reference.table)
        kinds = [[{each[name].type for each in table.having(name)} for name in columns] for table in tables]
        if kinds[0] != kinds[1]:
            notes.append(f"{message} Its types differ from the log's, which may be why.")
        else:
            (problems if check.blocking else notes).append(message)
    return problems, notes
