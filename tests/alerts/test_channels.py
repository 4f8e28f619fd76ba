"""Channels, their failures, and their secrets."""

import hashlib
import hmac
import ssl
import time

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from servers import Hook, Mailbox

from govern.alerts import mail, slack
from govern.alerts.message import Alert, compose
from govern.errors import ServiceError

MESSAGE = compose([Alert("opened", "churn", "1", "Rule\r\nBcc: x@example.org", "text")])


def test_slack_waits_as_long_as_retry_after_says(hook):
    hook.replies, began = [429], time.monotonic()
    slack.send(hook.url, MESSAGE)
    assert len(hook.received) == 1 and time.monotonic() - began >= 1


def test_slack_messages_stay_within_its_limits():
    blocks = slack.payload(
        compose([Alert("opened", "m", "1", "<&>" * 99, "<&>" * 2000, "doing", link="http://x")] * 90)
    )["blocks"]
    assert len(blocks) <= 50
    assert all(
        len(block["text"]["text"]) <= (150 if block["type"] == "header" else 3000)
        for block in blocks
        if "text" in block
    )


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.filterwarnings("ignore:Requiring AUTH|Session.login_data")
def test_email_verifies_the_certificate_and_logs_in(tmp_path, scheme):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = (
        {"tls_context": context, "require_starttls": True}
        if scheme == "smtp"
        else {"ssl_context": context, "auth_require_tls": False}
    )
    server = Mailbox(
        **tls,
        auth_required=True,
        authenticator=lambda *given: AuthResult(success=given[-1].password == b"p@ss", handled=False),
    )

    def send(password, query=f"?ca={tmp_path / 'ca.pem'}"):
        return mail.send(
            f"{scheme}://me:{password}@127.0.0.1:{server.port}{query}", "g@example.org", ["a@example.org"], MESSAGE
        )

    try:
        for arguments, said in [(("p%40ss", ""), "not trusted"), (("wrong",), "refused the login")]:
            with pytest.raises(ServiceError, match=said):
                send(*arguments)
        assert send("p%40ss") == {}
    finally:
        server.stop()
    [letter] = server.received
    assert letter["Bcc"] is None and [part.get_content_type() for part in letter.iter_parts()] == [
        "text/plain",
        "text/html",
    ]


def test_each_recipient_is_tracked_alone(wired, mailbox):
    mailbox.refuse = {"b@example.org": "451 try later"}
    assert wired.add(1, shift=1).run(1).code == 3
    mailbox.refuse = {}
    assert (wired.run(1).code, mailbox.recipients) == (1, [["a@example.org"], ["b@example.org"]])


def test_alerts_wait_while_slack_and_smtp_are_down_and_no_secret_is_kept(wired, hook, mailbox):
    hook.replies = [404]
    mailbox.stop()
    down = wired.add(1, shift=1).run(1)
    assert (down.code, down.statuses, hook.received) == (3, ["breach"], [])
    mailbox.start()
    assert [wired.run(1).code for _ in range(2)] == [1, 1]
    assert len(hook.received) == len(mailbox.received) == 1
    stored = b"".join(path.read_bytes() for path in (wired.folder / ".govern").rglob("*") if path.is_file())
    assert b"SECRET-PATH" not in stored + down.text.encode()


def test_the_webhook_is_signed_and_check_tries_each_channel(world, hook, mailbox):
    channels = {
        "ops": {"webhook": hook.url, "secret": "key"},
        "owners": {"email": "a@example.org", "smtp": mailbox.url, "from": "g@example.org"},
    }
    assert world.add(1).configure({"channels": channels})("check", "--send").code == 0
    [(_, headers, body)] = hook.requests
    assert (
        headers["X-Govern-Signature"]
        == "sha256="
        + hmac.new(b"key", headers["X-Govern-Timestamp"].encode() + b"." + body, hashlib.sha256).hexdigest()
    )
    assert "test" in mailbox.texts()[0]
    hook.replies = [403]
    assert world("check", "--send").code == 3


def test_one_monitors_failure_alerts_by_itself_and_stops_only_the_heartbeat(wired, hook):
    beat = Hook()
    monitors = {"broken": wired.monitor | {"predictions": "gone.csv"}, "main": wired.monitor}
    results = [wired.add(1).configure({"monitors": monitors, "heartbeat": beat.url}).run(1) for _ in range(2)]
    assert [(each.code, [monitor["status"] for monitor in each.json["monitors"]]) for each in results] == [
        (2, ["unknown", "pass"])
    ] * 2
    assert len(hook.received) == 1 and "gone.csv does not exist" in str(hook.received) and not beat.requests
    assert wired.configure({"monitors": monitors | {"broken": wired.monitor}}).run(1).code == 0
    assert len(beat.requests) == 1 and "Closed: Monitoring did not finish" in str(hook.received[1])
    beat.stop()
