"""Read a policy and the policies it extends, and fit it to a monitor."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from govern.config import yamlfile
from govern.config.project import Monitor
from govern.config.starters import starters
from govern.config.task import Cut
from govern.config.yamlfile import Document, Place
from govern.errors import InputError, suggest
from govern.metrics.registry import METRICS
from govern.policy.schema import EVERY_PROTECTED, EVERY_SUBGROUP, LIMITS, Policy, Rule


@dataclass(frozen=True)
class PolicyFile:
    policy: Policy
    documents: tuple[Document, ...]
    """The file itself, then those it extends."""

    def problem(self, rule: Rule | None, key: str, message: str) -> str:
        """Located in the nearest file that writes that key."""
        places = list(self._places(rule))
        for document, place in places:
            if (*place, key) in document.lines:
                return document.problem((*place, key), message)
        document, place = places[0]
        return document.problem((*place, key), message)

    def _places(self, rule: Rule | None) -> Iterator[tuple[Document, Place]]:
        """Where each file writes the rule, nearest first. With no rule, the top of each file."""
        for document in self.documents:
            if rule is None:
                yield document, ()
                continue
            for at, written in enumerate(document.data.get("rules", ())):
                if str(written["name"]).strip() == rule.name:
                    yield document, ("rules", at)


def load_policy(path: Path, within: tuple[Path, ...] = ()) -> PolicyFile:
    document = yamlfile.read(path)
    parent = None
    extends = document.data.get("extends")
    if isinstance(extends, str):
        parent = _parent(document, extends, (*within, path.resolve()))
        _inherit(document.data, parent)
    problems = list(_repeated_names(document))
    try:
        policy = document.parse(Policy)
    except InputError as error:
        raise InputError("\n".join([str(error), *problems])) from None
    inherited = {rule.name: rule for rule in parent.policy.rules} if parent else {}
    for name in policy.drop:
        if name not in inherited:
            message = f"no inherited rule is named '{name}'. {suggest(name, inherited)}"
            problems.append(document.problem(("drop",), message))
    rules = {name: rule for name, rule in inherited.items() if name not in policy.drop}
    rules |= {rule.name: rule for rule in policy.rules}
    if not rules:
        problems.append(document.problem(("rules",), "a policy needs at least one rule."))
    if problems:
        raise InputError("\n".join(problems))
    documents = (document, *parent.documents) if parent else (document,)
    return PolicyFile(policy.model_copy(update={"rules": tuple(rules.values())}), documents)


def _written_rules(data: dict[str, Any]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each rule with its position. What has the wrong shape is passed over, for parsing to complain of."""
    rules = data.get("rules")
    if isinstance(rules, list):
        for at, rule in enumerate(rules):
            if isinstance(rule, dict):
                yield at, rule


def _repeated_names(document: Document) -> Iterator[str]:
    seen = set()
    for at, rule in _written_rules(document.data):
        name = str(rule.get("name"))
        if name in seen and name != "None":
            yield document.problem(("rules", at, "name"), f"another rule is named '{name}' too.")
        seen.add(name)


def _parent(document: Document, name: str, chain: tuple[Path, ...]) -> PolicyFile:
    path = document.path.parent / name
    if not path.is_file():
        near = {file.name for file in document.path.parent.glob("*.y*ml")}
        if not near:
            near = {file.name for file in starters("policies").glob("*.yaml")}
        raise InputError(
            document.problem(("extends",), f"extends '{name}', which does not exist. {suggest(name, sorted(near))}")
        )
    if path.resolve() in chain:
        raise InputError(document.problem(("extends",), f"extends '{name}', which leads back to this policy."))
    return load_policy(path, chain)


def _inherit(data: dict[str, Any], parent: PolicyFile) -> None:
    """Fill in what the child leaves out. A rule of the same name keeps its other keys; a new limit replaces the old."""
    written = parent.policy.written()
    parent_rules = {rule["name"]: rule for rule in written.pop("rules")}
    data.update(written | data)
    for _, rule in _written_rules(data):
        inherited = parent_rules.get(str(rule.get("name")), {})
        if any(key in rule for key in LIMITS):
            inherited = {key: value for key, value in inherited.items() if key not in LIMITS}
        rule.update(inherited | rule)


def subgroups_of(rule: Rule, monitor: Monitor) -> list[tuple[Cut, ...]]:
    """The rule's subgroups. A bare name takes the monitor's bands for that column, and its order of columns."""
    declared = {frozenset(cut.column for cut in cuts): cuts for cuts in monitor.subgroups}
    banded = {cut.column: cut for cuts in monitor.subgroups for cut in cuts}
    subgroups: list[tuple[Cut, ...]] = []
    for cuts in rule.for_each:
        columns = [cut.column for cut in cuts]
        if columns == [EVERY_SUBGROUP] and EVERY_SUBGROUP not in banded:
            subgroups += monitor.subgroups
        elif columns == [EVERY_PROTECTED] and EVERY_PROTECTED not in banded:
            subgroups += [(banded.get(name, Cut(column=name)),) for name in monitor.protected]
        elif any(cut.edges for cut in cuts):
            subgroups.append(cuts)
        else:
            subgroups.append(declared.get(frozenset(columns), tuple(banded.get(cut.column, cut) for cut in cuts)))
    return list(dict.fromkeys(subgroups))


def _misfits(rule: Rule, monitor: Monitor, channels: Collection[str]) -> Iterator[tuple[str, str]]:
    metric = METRICS[rule.metric]
    if lacking := metric.lacks(monitor):
        yield "metric", f"{rule.metric} needs {lacking} in govern.yaml."
    if "probabilities" in metric.needs and not monitor.probabilities:
        yield "metric", f"{rule.metric} needs probabilities, and this monitor's score is a rank."
    if ("reference" in metric.needs or "change" in rule.limit.kind) and not monitor.reference:
        yield "metric", f"'{rule.name}' needs a `reference` in govern.yaml."
    known = [*(cut.column for cuts in monitor.subgroups for cut in cuts), *monitor.protected, *monitor.features]
    for cuts in subgroups_of(rule, monitor):
        for cut in cuts:
            if cut.column not in known and not cut.edges:
                yield "for_each", f"'{cut.column}' is not among the monitor's subgroups. {suggest(cut.column, known)}"
    if rule.metric == "flag_rate" and not rule.feature:
        yield "metric", "flag_rate needs the flag's column under `feature`."
    elif rule.feature and metric.by_class:
        yield "feature", f"{rule.metric} is not about a feature. Use `for_each` for subgroups, or `class` for a class."
    elif "reference" in metric.needs and not metric.by_class:
        drifting = [*monitor.features, *monitor.columns.score.values(), "score"]
        for name in rule.feature:
            if name not in drifting:
                yield "feature", f"'{name}' is not among the monitor's features. {suggest(name, drifting)}"
    for name in rule.of_class:
        if name not in monitor.classes:
            yield "class", f"'{name}' is not among the monitor's classes. {suggest(name, monitor.classes)}"
    if rule.of_class and not metric.by_class:
        yield "class", f"{rule.metric} is not measured by class."
    for name in rule.notify or ():
        if name not in channels:
            yield "notify", f"govern.yaml has no channel '{name}'. {suggest(name, channels)}"
    if rule.action == "rethreshold" and (monitor.classes or not (monitor.priced or monitor.capacity)):
        yield "action", "rethreshold needs a single score column, and `costs` or `capacity` in govern.yaml."
    if rule.action == "recalibrate" and not monitor.probabilities:
        yield "action", "a rank has no calibration to repair."


def fit(file: PolicyFile, monitor: Monitor, channels: Collection[str]) -> tuple[Policy, Monitor]:
    """The policy with its subgroups spelled out, and the monitor made to measure all that the policy asks for."""
    policy = file.policy
    problems = []
    for rule in policy.rules:
        for key, message in _misfits(rule, monitor, channels):
            problems.append(file.problem(rule, key, message))
    for name in policy.notify or ():
        if name not in channels:
            message = f"govern.yaml has no channel '{name}'. {suggest(name, channels)}"
            problems.append(file.problem(None, "notify", message))
    if problems:
        raise InputError("\n".join(problems))
    rules = []
    for rule in policy.rules:
        for_each = subgroups_of(rule, monitor)
        # "Every subgroup" of a monitor that has none asks for nothing.
        if for_each or not rule.for_each:
            rules.append(rule.model_copy(update={"for_each": tuple(for_each)}))
    if not rules:
        raise InputError(file.problem(None, "rules", "no rule applies, since the monitor has no such subgroups."))
    subgroups = list(monitor.subgroups)
    flags = list(monitor.flags)
    for rule in rules:
        subgroups += rule.for_each
        if rule.metric == "flag_rate":
            flags += rule.feature
    measured = {"subgroups": tuple(dict.fromkeys(subgroups)), "flags": tuple(dict.fromkeys(flags))}
    return policy.model_copy(update={"rules": tuple(rules)}), monitor.model_copy(update=measured)
