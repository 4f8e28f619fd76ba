"""Email, as text and HTML."""

import smtplib
import ssl
from collections.abc import Sequence
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from html import escape
from urllib.parse import parse_qs, unquote, urlsplit

from govern.alerts.message import Alert, Message
from govern.errors import ServiceError
from govern.processes import is_loopback


def _html(item: Alert) -> str:
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in f"{item.text}\n{item.doing}".splitlines() if line)
    link = f'<p><a href="{escape(item.link)}">Open in MLflow</a></p>' if item.link else ""
    return (
        f'<h3 style="margin-bottom:0">{escape(item.heading)}</h3><div '
        f'style="color:#555">{escape(item.context)}</div>{paragraphs}{link}'
    )


def letter(message: Message, sender: str, recipients: Sequence[str]) -> EmailMessage:
    mail = EmailMessage()
    mail["Subject"] = message.subject
    mail["From"] = sender
    mail["To"] = ", ".join(recipients)
    mail["Date"] = formatdate()
    mail["Message-ID"] = make_msgid(domain=sender.rpartition("@")[2].strip(">"))
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(message.text)
    body = "<hr>".join(map(_html, message.items))
    mail.add_alternative(
        f'<html><body style="font-family:sans-serif;max-width:40em">{body}</body></html>', subtype="html"
    )
    return mail


def send(url: str, sender: str, recipients: Sequence[str], message: Message) -> dict[str, int]:
    """Returns the reply code for each recipient that the server refused.

    smtps:// is TLS from the start. smtp:// must offer STARTTLS unless it is on this machine or says `?tls=off`.
    """
    parts = urlsplit(url)
    host = parts.hostname or ""
    options = {key: values[-1] for key, values in parse_qs(parts.query).items()}
    try:
        context = ssl.create_default_context(cafile=options.get("ca"))
        if parts.scheme == "smtps":
            server: smtplib.SMTP = smtplib.SMTP_SSL(host, parts.port or 465, "govern", timeout=20, context=context)
        else:
            server = smtplib.SMTP(host, parts.port or 587, "govern", timeout=20)
        with server:
            server.ehlo()
            tls_optional = is_loopback(host) and not server.has_extn("starttls")
            if parts.scheme == "smtp" and options.get("tls") != "off" and not tls_optional:
                server.starttls(context=context)
            if parts.username:
                server.login(unquote(parts.username), unquote(parts.password or ""))
            refused = server.send_message(letter(message, sender, recipients), to_addrs=recipients)
    except smtplib.SMTPRecipientsRefused as error:
        refused = error.recipients
    except ssl.SSLCertVerificationError as error:
        raise ServiceError(
            f"The certificate of the mail server {host} is not trusted: {error.verify_message}."
        ) from None
    except smtplib.SMTPNotSupportedError:
        raise ServiceError(
            f"The mail server {host} offers no STARTTLS or no login. For a relay without TLS add ?tls=off."
        ) from None
    except smtplib.SMTPResponseException as error:
        step = "the login" if isinstance(error, smtplib.SMTPAuthenticationError) else "the message"
        raise ServiceError(f"The mail server {host} refused {step} ({error.smtp_code}).") from None
    except (OSError, UnicodeError) as error:
        raise ServiceError(f"The mail server {host} cannot be reached ({type(error).__name__}).") from None
    return {address: code for address, (code, _) in refused.items()}
