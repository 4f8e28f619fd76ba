"""Loopback servers that stand where Slack and a mail relay would."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
import uuid
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import sqlalchemy as sa
from aiosmtpd.controller import Controller
from world import need

from govern.processes import free_port


class Hook:
    """Keeps what it accepts. `replies` are the statuses to give first."""

    def __init__(self):
        self.received, self.replies, self.requests = [], [], []
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status = hook.replies.pop(0) if hook.replies else 200
                hook.requests.append((self.path, self.headers, body))
                if status == 200 and body:
                    hook.received.append(json.loads(body))
                self.send_response(status)
                self.send_header("Retry-After", "1")
                self.send_header("Content-Length", "2")
                self.end_headers()
                self.wfile.write(b"ok")

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/services/SECRET-PATH"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


class Mailbox:
    """`refuse` maps an address to the reply that it gets."""

    def __init__(self, **options):
        self.received, self.recipients, self.refuse, self.options = [], [], {}, options
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.controller = Controller(self, "127.0.0.1", self.port, **self.options)
        self.controller.start()

    def stop(self):
        self.controller.stop(no_assert=True)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refuse:
            envelope.rcpt_tos.append(address)
        return self.refuse.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        self.recipients.append(envelope.rcpt_tos)
        return "250 OK"

    def texts(self):
        return [mail.get_body(("plain",)).get_content() for mail in self.received]


class Postgres:
    PASSWORD = "secret-pg-password"

    def __init__(self):
        self.programs, self.port = Path(need("initdb")).parent, free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="govern-pg-"))
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(self.PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run(
            "initdb", "-D", "data", "-U", "govern", "-E", "UTF8", "--pwfile", "password", "-A", "scram-sha-256", "-N"
        )
        self.start()

    def run(self, program, *arguments):
        subprocess.run(
            [self.programs / program, *arguments],
            cwd=self.folder,
            user=self.user,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c log_statement=all -c timezone=UTC"
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self.run("pg_ctl", "stop", "-D", "data", "-m", "fast")

    def url(self, database):
        return f"postgresql://govern:{self.PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, url, *statements):
        with sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def database(self):
        self.execute(self.url("postgres"), f"CREATE DATABASE {(name := f'db_{uuid.uuid4().hex}')}")
        return self.url(name)


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)
