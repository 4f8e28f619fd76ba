"""What an edit of govern.yaml or of a policy changes, and whether it could hide harm."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from govern.governance.findings import Finding
from govern.governance.monitors import policy_of
from govern.ledger.formats import digest
from govern.ledger.formats.entries import Change, Scope, Terms
from govern.metrics.registry import METRICS
from govern.policy.schema import LIMITS, TOLD_ONLY, Policy, Rule
from govern.policy.wording import limit_text

LISTS = {"features", "subgroups", "flags", "drift_tests"}
"""Settings that measure more when they grow, and leave every other figure as it was."""
DECIDING = {"threshold", "costs", "profits", "capacity", "review_band", "beta", "compare_to"}
ENDED_BY_EDITS = ("breach", "unjudged", "silence", "lost")
"""The kinds of finding that an edit could make disappear."""
LONGEST_VALUE, MOST_TOLD = 120, 10


def reading_digest(task: dict[str, Any]) -> str:
    """Of the settings that say what a window's rows mean."""
    apart = LISTS | DECIDING | {"outcomes_final_after", "bad_rows"}
    return digest({key: value for key, value in task.items() if key not in apart})


def _shown(value: Any) -> str:
    if value in (None, [], ""):
        return "unset"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
    return text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…"


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each key whose value changed, and the change in words."""
    for key in dict.fromkeys([*old, *new]):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from ((key, f"{key}.{text}") for _, text in _differences(before, after))
        elif before != after:
            yield key, f"{key} went from {_shown(before)} to {_shown(after)}"


def _written(rule: Rule) -> dict[str, Any]:
    keys = rule.model_dump(mode="json", by_alias=True, exclude=set(LIMITS))
    keys["for_each"] = [" and ".join(f"{cut.column}{list(cut.edges) or ''}" for cut in cuts) for cuts in rule.for_each]
    return keys


def _rule_changes(old: Rule, new: Rule) -> Iterator[Change]:
    if old.limit != new.limit:
        narrower = (
            old.limit.kind == new.limit.kind and old.limit.low <= new.limit.low <= new.limit.high <= old.limit.high
        )
        text = f"the limit of '{old.name}' went from {limit_text(old)} to {limit_text(new)}"
        yield Change(text, "rule", old.name, not narrower)
    for key, text in _differences(_written(old), _written(new)):
        if key in TOLD_ONLY:
            yield Change(f"in '{old.name}', {text}", "nothing", None, False)
        else:
            wider = key == "for_each" and bool(old.for_each) and set(old.for_each) <= set(new.for_each)
            yield Change(f"in '{old.name}', {text}", "rule", old.name, not wider)


def _policy_changes(old: Policy, new: Policy) -> Iterator[Change]:
    for rule in old.rules:
        if successor := new.rule(rule.name):
            yield from _rule_changes(rule, successor)
        else:
            yield Change(f"the rule '{rule.name}' was dropped", "rule", rule.name, True)
    for rule in new.rules:
        if not old.rule(rule.name):
            # It takes a share of the budget, so the others need more evidence for a breach.
            yield Change(f"the rule '{rule.name}' was added", "policy", None, False)
    for key, text in _differences(old.written() | {"rules": None}, new.written() | {"rules": None}):
        is_stricter = {"promotion": new.promotion == "needs_approval", "max_changed": new.max_changed < old.max_changed}
        if key in TOLD_ONLY or is_stricter.get(key):
            yield Change(text, "nothing", None, False)
        else:
            yield Change(text, "nothing" if key in ("promotion", "max_changed", "approvers") else "policy", None, True)


def _grew(old: Terms, new: Terms, key: str) -> bool:
    return key in LISTS and all(each in new.task.get(key, []) for each in old.task.get(key, []))


def _setting_changes(old: Terms, new: Terms) -> Iterator[Change]:
    for key, text in _differences(old.task, new.task):
        scope: Scope = "decisions" if key in DECIDING else "measuring"
        yield Change(text, scope, None, not _grew(old, new, key))
    if old.pauses != new.pauses:
        before, after = (_shown([" to ".join(pause) for pause in each.pauses]) for each in (old, new))
        yield Change(f"pauses went from {before} to {after}", "policy", None, True)
    yield from unrepeatable_changes(old, new)


def unrepeatable_changes(old: Terms, new: Terms) -> Iterator[Change]:
    """Those after which the old terms can no longer be run, since the ledger holds only their digests."""
    if old.suite is not None and old.suite != new.suite:
        yield Change("the expectations changed", "measuring", None, True)
    if old.sources is None or new.sources is None:
        return
    for key in ("predictions", "outcomes"):
        if old.sources.get(key) != new.sources.get(key):
            yield Change(f"`{key}` names another source", "measuring", None, True)
    before, after = old.reference or {}, new.reference or {}
    if bool(before) != bool(after):
        yield Change(f"the reference was {'removed' if before else 'added'}", "reference", None, bool(before))
    elif any(before[name] != after[name] for name in before.keys() & after.keys()):
        yield Change("the reference changed", "reference", None, True)


def changes_between(old: Terms, new: Terms) -> list[Change]:
    return [*_policy_changes(policy_of(old), policy_of(new)), *_setting_changes(old, new)]


def edit_digest(terms: Terms) -> str:
    """What an approver accepts: these terms, and no later ones."""
    return digest(terms.policy_hash, terms.task, terms.pauses, terms.suite, terms.sources, terms.reference)


def measures_anew(changes: Sequence[Change]) -> bool:
    return any(change.scope in ("decisions", "reference", "measuring") for change in changes)


def resizes_threshold(old: Terms, new: Terms) -> bool:
    changes = _setting_changes(old, new)
    return any(change.scope in ("decisions", "reference") for change in changes) or (
        reading_digest(old.task) != reading_digest(new.task)
    )


def rests_on_threshold(rule: Rule) -> bool:
    return bool(METRICS[rule.metric].needs & {"decisions", "costs", "capacity", "review", "logged"})


def rests_on_reference(rule: Rule) -> bool:
    return "reference" in METRICS[rule.metric].needs or "change" in rule.limit.kind


def measured_differently(then: Terms, now: Terms, rule: Rule) -> bool:
    """Whether the rule's figure under the later terms is not the one that the earlier terms would give. The threshold
    has no part in it, since a window keeps its own."""
    keys = {key for key, _ in _differences(then.task, now.task) if not _grew(then, now, key)}
    keys -= {"threshold", "outcomes_final_after"}
    if keys - DECIDING - LISTS:
        return True
    if (keys & DECIDING and rests_on_threshold(rule)) or (keys & LISTS and (rule.for_each or rule.is_about_inputs)):
        return True
    return rests_on_reference(rule) and any(each.scope == "reference" for each in unrepeatable_changes(then, now))


def bears_on(change: Change, finding: Finding, policy: Policy) -> bool:
    """Whether the change could be what ends the finding."""
    if change.scope == "nothing" or finding.kind not in ENDED_BY_EDITS:
        return False
    rule = policy.rule(finding.subject) if finding.kind == "breach" else None
    if rule is None:
        return True
    if change.scope == "rule":
        return change.rule == rule.name
    if change.scope == "decisions":
        return rests_on_threshold(rule)
    if change.scope == "reference":
        return rests_on_reference(rule) or rests_on_threshold(rule)
    return True


def changes_text(changes: Sequence[Change]) -> str:
    """Those that loosen come first."""
    texts = [change.text for change in sorted(changes, key=lambda change: not change.loosens)]
    more = f"; and {len(texts) - MOST_TOLD} more" if len(texts) > MOST_TOLD else ""
    return "; ".join(texts[:MOST_TOLD]) + more
