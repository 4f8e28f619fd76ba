"""A decision takes the right people, is checked against MLflow, and has one effect however often it is sent."""

from concurrent.futures import ThreadPoolExecutor

import mlflow
import pytest
from world import CALIBRATED, RANKS, RECALIBRATED, words, write_yaml


@pytest.fixture
def waiting(world):
    world.policy(RECALIBRATED, approvers=["olga"]).add(1, 2, shift=0.9).run(2)
    return world


def with_ops(world, rule, **policy):
    write_yaml(world.folder / "ops.yaml", {"rules": [rule], **policy})
    return world.monitors(main={}, ops={"policy": "ops.yaml"})


@pytest.mark.parametrize("theirs", [{}, {"approvers": ["bob"]}])
def test_another_monitor_is_no_way_round_the_approvers(waiting, theirs):
    with_ops(waiting, RANKS, **theirs).run(2)
    for name in ("main", "ops", "churn"):
        assert "not an approver" in waiting.decide("approve", name, by="bob").err
    assert "not an approver" in waiting.decide("waive", "1", "--until", "2027-06-01", by="bob").err
    assert waiting.champion() == "1"


def test_a_promotion_takes_an_approver_of_each_policy(waiting):
    with_ops(waiting, RANKS, approvers=["bob"]).run(2)
    waiting.decide("accept-edit")
    waiting.run(2)
    assert "when also signed by bob" in waiting.decide("approve").out and waiting.champion() == "1"
    assert "signed by olga" in waiting.status().model["advice"] and waiting.agreed() == "breach"
    assert (waiting.decide("approve", by="bob").code, waiting.champion()) == (0, "2")


def test_a_new_monitor_makes_nobody_an_approver(world):
    with_ops(world, RANKS, approvers=["olga"]).add(1, shift=1).run(1)
    write_yaml(world.folder / "bob.yaml", {"rules": [RANKS], "approvers": ["bob"]})
    world.monitors(main={}, ops={"policy": "ops.yaml"}, his={"policy": "bob.yaml"})
    for monitors in (["main"], []):
        world.run(1, *monitors)
        assert "not an approver" in world.decide("retire", "main", by="bob").err
    assert "not an approver" in world.decide("accept-edit", by="bob").err


def test_one_monitors_automatic_promotion_does_not_overrule_anothers_policy(world):
    with_ops(world.policy(RANKS, approvers=["olga"]), RECALIBRATED, promotion="automatic", max_changed=1).add(
        1, 2, shift=0.9
    )
    assert (world.run(2, "ops").model["waiting"], world.champion()) == ("2", "1")
    assert "not an approver" in world.decide("approve", "ops", by="bob").err


def test_a_deleted_challenger_cannot_be_approved_and_the_repair_is_tried_again(waiting):
    waiting.client.delete_model_version("churn", "2")
    refused = waiting.decide("approve")
    assert (refused.code, "deleted in MLflow" in refused.err, waiting.champion()) == (2, True, "1")
    assert (waiting.agreed(), waiting.run(2).code) == ("breach", 1)
    assert waiting.add(3, shift=0.9).run(3).model["waiting"] == "3"


def test_a_deleted_version_cannot_be_rolled_back_to(waiting):
    waiting.decide("approve")
    waiting.client.delete_model_version("churn", "1")
    refused = waiting.decide("rollback")
    assert (refused.code, "deleted in MLflow" in refused.err, waiting.champion()) == (2, True, "2")
    assert (waiting.run(2).code, waiting("audit", "verify").code) == (4, 0)


def test_when_the_champion_itself_is_deleted_a_rollback_mends_it(waiting):
    waiting.decide("approve")
    waiting.client.delete_model_version("churn", "2")
    result = waiting.run(2)
    assert result.code == 1 and "Version 2 has been deleted" in result.model["advice"]
    assert (waiting.decide("rollback").code, waiting.champion(), waiting.agreed()) == (0, "1", "breach")


def test_a_form_sent_twice_at_once_has_one_effect_and_one_answer(waiting, today):
    today("2025-03-12")
    for form, event in [
        ({"action": "waive", "finding": "1", "until": "2025-06-01"}, "finding waived"),
        ({"action": "unwaive", "finding": "1"}, "waiver ended"),
        ({"action": "acknowledge", "finding": "1"}, "finding acknowledged"),
        ({"action": "approve", "version": "2"}, "champion approved"),
        ({"action": "rollback", "version": "2", "to": "1"}, "champion rolled back"),
    ]:
        with ThreadPoolExecutor(2) as pool:
            pages = list(pool.map(lambda each: waiting.post(**each), [form, form]))
        assert [(page.status_code, "Recorded." in page.text) for page in pages] == [(200, True)] * 2, words(
            pages[1].text
        )
        assert pages[0].request.url == pages[1].request.url and len(waiting.events(event)) == 1
    assert "rolled back by olga" in waiting.post(action="approve", version="2").text


@pytest.mark.parametrize("command", ["approve", "reject"])
def test_a_command_sent_twice_gets_the_same_answer(waiting, command):
    first, before = waiting.decide(command), waiting.events()
    assert (waiting.decide(command), waiting.events(), first.code) == (first, before, 0)


def test_a_rollback_is_told_truly_on_every_page(world):
    world.logging_versions().policy(RECALIBRATED)
    world.add(1, 2, shift=0.9, edit=lambda rows: rows.assign(v=1)).run(2)
    world.decide("approve")
    second = mlflow.sklearn.load_model(str(world.download(2)))
    assert world.add(3, 4, shift=-0.6, model=second, edit=lambda rows: rows.assign(v=2)).run(4).model["waiting"] == "3"
    assert "Version 3 will no longer wait for approval" in world.page()
    answers = [world.decide("rollback", "--to", "1", reason="Complaints").out for _ in range(2)]
    assert answers[0] == answers[1] and "Version 3, a repair of version 2, no longer waits" in answers[0]
    assert "Rolled back from version 2 to version 1" in world.page()
    assert "Approved" not in world.description(2) and "Rolled back to version 1 by olga" in world.description(2)
    reopened = world.status().monitor["findings"][0]
    assert (reopened["state"], reopened["repair"]) == (
        "open",
        "The repair, version 2, was promoted, and then olga rolled it back: Complaints",
    )
    assert "waits for approval" not in world.page() + world.description() and world.agreed() == "breach"


def test_a_waiver_is_dated_from_today_and_can_be_extended_and_ended(world, today):
    world.add(1, shift=1).run_on(1, today)
    today("2025-03-01")
    assert world.decide("waive", "1", "--until", "2025-02-20").code == 2
    world.decide("waive", "1", "--until", "2025-04-01")
    world.decide("waive", "1", "--until", "2025-05-01", by="omar")
    assert "Waived until 2025-05-01 by omar" in world.report() and "2025-04-01" not in world.report()
    assert world.decide("unwaive", "1").code == 0 and "No sound repair" in world.status().model["advice"]
    world("run")
    assert world.alerts()[-1].text.startswith("Its waiver ended on 2025-03-01")


def test_a_waived_failure_does_not_alert(world, today):
    world.add(1).run_on(1, today)
    world.rotate("scored", 1).run_on(2, today)
    world.decide("waive", "1", "--until", "2025-12-01")
    (world.folder / "scored" / "01.parquet").write_text("another error")
    assert (world.run_on(4, today).code, [kind for kind, _ in world.news()]) == (2, ["failure"])


@pytest.mark.parametrize("noticed", [False, True])
def test_rejecting_a_challenger_that_was_given_the_alias_takes_the_alias_back(waiting, noticed):
    waiting.services.registry.set_alias("churn", "champion", "2")
    if noticed:
        assert waiting.run(2).code == 1
    assert "Version 1 has the champion alias again" in waiting.decide("reject").out
    assert (waiting.champion(), waiting.run(2).findings) == ("1", [("breach", "open"), ("alias", "closed")])


@pytest.mark.parametrize("command", ["rollback", "approve"])
def test_a_deleted_alias_is_a_breach_until_a_decision_restores_it(world, command):
    world.policy(CALIBRATED).add(1).run(1)
    world.services.registry.set_alias("churn", "champion", None)
    assert (world.run(1).code, world.agreed()) == (1, "breach")
    assert [world.decide(command).code for _ in range(2)] == [0, 0]
    assert (world.champion(), world.agreed(), world.run(1).code) == ("1", "pass", 0)


def test_two_monitors_that_see_one_harm_build_one_repair_and_each_approver_is_told_their_part(world):
    with_ops(world.policy(RECALIBRATED, approvers=["olga"]), RECALIBRATED, approvers=["bob"]).add(1, 2, shift=0.9).run(
        2
    )
    assert world.versions() == ["1", "2"]
    assert "so olga must approve it first" in world.decide("approve", by="bob").err


def test_the_only_approver_is_told_that_she_cannot_approve_what_she_asks_for(world):
    world.policy(CALIBRATED, approvers=["olga"]).add(1, 2, shift=0.9).run(2)
    assert "someone else must ask" in world.decide("repair").out
    assert "someone else must ask" in world.run(2).model["advice"]


def test_approve_asks_which_when_the_alias_has_moved_and_a_repair_waits(waiting):
    waiting.register().services.registry.set_alias("churn", "champion", "3")
    assert "--version" in waiting.decide("approve").err
    assert (waiting.decide("approve", "--version", "3").code, waiting.champion()) == (0, "3")


def test_retiring_the_monitor_that_names_the_approvers_leaves_them_in_charge(waiting):
    with_ops(waiting, CALIBRATED).run(2)
    waiting.decide("retire", "main")
    assert "not an approver" in waiting.decide("retire", "ops", by="bob").err
