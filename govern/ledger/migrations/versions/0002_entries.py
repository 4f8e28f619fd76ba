"""The record becomes entries and blobs alone. What the other tables held is restated as entries, and they go."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("events", sa.Column("format", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("events", sa.Column("monitor", sa.Text(), nullable=False, server_default=""))
    op.add_column("events", sa.Column("dated", sa.Text(), nullable=False, server_default=""))
    op.create_index("ix_events_kind", "events", ["kind"])
    op.create_table(
        "blobs",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("alert", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("model", "monitor", "channel", "recipient", "state")),
        sa.Column("error", sa.Text()),
    )
    op.create_index("ix_deliveries_due", "deliveries", ["state"])
    op.create_table(
        "caches", sa.Column("key", sa.Text(), primary_key=True), sa.Column("data", sa.LargeBinary(), nullable=False)
    )
    connection = op.get_bind()
    if connection.scalar(sa.text("SELECT count(*) FROM events")):
        from govern.upgrade.restate import restate

        restate(connection)
    for table in ("waivers", "windows", "measured", "findings", "versions", "champions", "monitors", "outbox"):
        op.drop_table(table)
