"""An officer's review in a browser, against a real MLflow server with basic auth and the plugin."""

import os
import re
import sys

import pytest
import requests
from mlflow.exceptions import MlflowException
from mlflow.server.auth.client import AuthServiceClient
from playwright.sync_api import expect
from servers import Mailbox
from world import CALIBRATED, World

from govern.processes import free_port, serving

PASSWORD = "a-long-test-password"
PAGE = "/govern/model?monitor=churn/main"


def login(user):
    return (user, PASSWORD)


@pytest.fixture(scope="module")
def site(tmp_path_factory, blank_store):
    """The model is in breach, and version 2 waits. Olga approves; Omar may read; Eve may not."""
    folder, mailbox, url = tmp_path_factory.mktemp("site"), Mailbox(), f"http://127.0.0.1:{free_port()}"
    world = World(folder / "project", blank_store)
    (folder / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = NO_PERMISSIONS\ndatabase_uri = "
        f"sqlite:///{folder}/auth.db\nadmin_username = admin\nadmin_password = {PASSWORD}\n"
    )
    environment = os.environ | {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD * 2,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "GOVERN_LEDGER": world.services.ledger.url.database,
    }
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--app-name",
        "govern-auth",
        "--port",
        url[17:],
        "--workers",
        "1",
    ]
    command += ["--backend-store-uri", world.services.registry.uri, "--artifacts-destination", folder / "artifacts"]
    with (
        serving("MLflow", command, f"{url}/health", environment, folder / "server.log"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
        patch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
        world.configure(
            {
                "mlflow": url,
                "channels": {"risk": {"email": "olga@example.org", "smtp": mailbox.url, "from": "g@example.org"}},
            }
        )
        world.register().policy(CALIBRATED | {"action": "recalibrate"}, approvers=["olga"]).add(1).add(2, shift=0.9)
        assert world.run(2).code == 1
        users = AuthServiceClient(url)
        for name in ("olga", "omar", "eve"):
            users.create_user(name, PASSWORD)
        for name in ("olga", "omar"):
            users.grant_user_permission(name, "registered_model", "churn", "READ")
            users.grant_user_permission(name, "experiment", world.services.registry.experiment("churn"), "READ")
        world.url, world.mailbox = url, mailbox
        yield world
    mailbox.stop()


def visitor(browser, user):
    return browser.new_context(
        http_credentials={"username": user, "password": PASSWORD}, viewport={"width": 1500, "height": 900}
    ).new_page()


def post(site, user, headers=None, token="mine", **form):
    form = {"monitor": "churn/main", "action": "approve", "version": "2", "reason": "sound", "token": token} | form
    return requests.post(
        f"{site.url}/govern/decide", form, auth=user and login(user), cookies={"govern_token": "mine"}, headers=headers
    )


def test_an_anonymous_request_is_refused(site):
    assert {requests.get(site.url + path).status_code for path in ("/govern/", PAGE, "/govern/report")} == {401}
    assert (post(site, None).status_code, site.champion()) == (401, "1")


def test_read_permissions_apply(site):
    assert "churn" in requests.get(f"{site.url}/govern/", auth=login("omar")).text
    assert "churn" not in requests.get(f"{site.url}/govern/", auth=login("eve")).text
    for path in (PAGE, "/govern/report?monitor=churn/main&version=1"):
        assert [requests.get(site.url + path, auth=login(user)).status_code for user in ("omar", "eve")] == [200, 404]


def test_a_non_approver_gets_no_form_and_is_refused(site, browser):
    page = visitor(browser, "omar")
    page.goto(site.url + PAGE)
    expect(page.get_by_text("You are not an approver")).to_be_visible()
    assert page.get_by_role("button").count() == 0
    assert [post(site, user).status_code for user in ("omar", "admin")] == [403, 403]
    assert (post(site, "omar", name="olga").status_code, site.champion()) == (403, "1")


def test_cross_site_posts_are_refused(site):
    forged = [
        post(site, "olga", token="guess"),
        post(site, "olga", {"Origin": "http://localhost:9"}),
        post(site, "olga", {"Sec-Fetch-Site": "same-site"}),
    ]
    body = {"monitor": "churn/main", "action": "approve", "reason": "x"}
    forged.append(
        requests.post(
            f"{site.url}/govern/api/decide", json=body, auth=login("olga"), headers={"Origin": "http://localhost:9"}
        )
    )
    assert ([each.status_code for each in forged], site.champion()) == ([403] * 4, "1")


@pytest.mark.parametrize(
    "change",
    [
        lambda client: client.set_registered_model_alias("churn", "champion", "2"),
        lambda client: client.delete_registered_model_alias("churn", "champion"),
        lambda client: client.delete_model_version("churn", "1"),
        lambda client: client.delete_model_version("churn", "01"),
        lambda client: client.rename_registered_model("churn", "other"),
        lambda client: client.delete_registered_model("churn"),
        lambda client: client.set_registered_model_tag("churn", "govern.ledger_head", "1:abc"),
        lambda client: client.delete_registered_model_tag("churn", "govern.ledger_head"),
    ],
)
def test_even_an_admin_cannot_move_the_champion_by_any_route(site, change):
    with pytest.raises(MlflowException, match="'churn' is governed"):
        change(site.client)
    assert site.champion() == "1"


def test_other_aliases_and_models_are_left_alone(site):
    site.client.set_registered_model_alias("churn", "mine", "2")
    site.client.create_registered_model("free")
    site.client.delete_registered_model("free")
    assert site.services.registry.alias("churn", "mine") == "2"


def test_mlflows_own_dialog_shows_why_an_alias_change_is_refused(site, browser):
    page = visitor(browser, "admin")
    page.goto(f"{site.url}/#/models/churn/versions/2")
    page.get_by_role("button", name="Edit aliases").click()
    page.get_by_role("dialog").get_by_role("combobox").fill("champion")
    page.keyboard.press("Enter")
    page.get_by_role("dialog").get_by_role("heading").click()
    page.get_by_role("button", name="Save aliases").click()
    expect(page.get_by_role("dialog")).to_contain_text("the ledger has no approval for version 2")
    assert site.champion() == "1"


def test_the_command_line_decides_as_its_user(site, monkeypatch):
    assert "not an approver" in site("acknowledge", "--reason", "seen").err
    assert "self-declared name is refused" in site("acknowledge", "--by", "olga", "--reason", "seen").err
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "olga")
    assert site("acknowledge", "--reason", "seen").code == 0
    assert [(each["actor"], each["identity"]) for each in site.events("finding acknowledged")] == [
        ("olga", "authenticated")
    ]
    try:
        behind_its_back = site.configure({"mlflow": "sqlite:///.govern/mlflow.db"})(
            "approve", "--by", "olga", "--reason", "x"
        )
    finally:
        site.configure({"mlflow": site.url})
    assert "self-declared name is refused" in behind_its_back.err


def test_from_the_alert_to_the_report_to_approval_in_four_clicks(site, browser):
    page = visitor(browser, "olga")
    page.set_content(site.mailbox.received[0].get_body(("html",)).get_content())
    page.get_by_role("link", name="Open in MLflow").click()
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the report").click()
    expect(report.value.frame_locator("iframe").locator(".verdict")).to_contain_text("Review version 2", timeout=30_000)
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Review and decide").click()
    review = opened.value
    review.get_by_label("Reason").first.fill("The gate's result is sound")
    stale = visitor(browser, "olga")
    stale.goto(review.url)
    review.get_by_role("button", name="Approve").dblclick()

    expect(review.get_by_role("status")).to_contain_text("Version 2 is the champion", timeout=30_000)
    assert site.champion() == "2"
    assert [(each["actor"], each["identity"]) for each in site.events("champion approved")] == [
        ("olga", "authenticated")
    ]
    assert re.search(r"Approved by olga on .*result is sound", site.version(2).description)

    review.get_by_label("Reason").last.fill("Second thoughts")
    busy = review.get_by_role("button", name="Roll back to version 1").evaluate(
        "button => (button.click(), button.click(), button.form.getAttribute('aria-busy'))"
    )
    assert busy == "true"
    expect(review.get_by_role("status")).to_contain_text("Version 1 is the champion", timeout=30_000)
    stale.get_by_label("Reason").first.fill("From an old page")
    stale.get_by_role("button", name="Approve").click()
    expect(stale.get_by_role("alert")).to_contain_text("no longer waiting")
    assert (site.champion(), site.run(2).code, site("audit", "verify").code) == ("1", 1, 0)
