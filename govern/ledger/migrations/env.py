"""Alembic's entry point. The ledger passes its own connection, inside its own transaction."""

from alembic import context

from govern.ledger.tables import Base

# MLflow may share the database, and keeps its own `alembic_version`.
context.configure(
    context.config.attributes["connection"], target_metadata=Base.metadata, version_table="govern_version"
)
context.run_migrations()
