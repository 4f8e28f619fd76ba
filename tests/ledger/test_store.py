import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from govern.errors import InputError
from govern.ledger.formats.entries import ServerStarted
from govern.ledger.store import Ledger
from govern.ledger.tables import Base


def test_the_migrations_build_the_tables_that_the_code_expects(tmp_path):
    with Ledger(f"sqlite:///{tmp_path / 'ledger.db'}").engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "govern_version"})
        assert compare_metadata(context, Base.metadata) == []


def test_a_failed_transaction_leaves_nothing(tmp_path):
    ledger = Ledger(f"sqlite:///{tmp_path / 'ledger.db'}")
    with pytest.raises(ZeroDivisionError), ledger.write() as session:
        session.append("", ServerStarted(False))
        raise ZeroDivisionError
    with ledger.read() as session:
        assert session.head() is None


def test_a_ledger_from_a_newer_release_is_refused(tmp_path):
    url = f"sqlite:///{tmp_path / 'ledger.db'}"
    assert Ledger(url).engine
    with sqlite3.connect(tmp_path / "ledger.db") as connection:
        connection.execute("UPDATE govern_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer govern"), Ledger(url).read():
        pass
