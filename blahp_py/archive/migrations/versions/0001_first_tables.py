"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "activity",
        sa.Column("minute", sa.BigInteger(), nullable=False),
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("core_change", sa.Double(), nullable=False),
        sa.Column("core_moment", sa.Double(), nullable=False),
        sa.Column("preemptions", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("minute", "gateway"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("username", sa.Text(), nullable=False),
        sa.Column("tag", sa.Text(), nullable=False),
        sa.Column("gahp_id", sa.Text(), nullable=False),
        sa.Column("slurm_id", sa.Text(), nullable=False),
        sa.Column("condor_id", sa.Text(), nullable=False),
        sa.Column("ce_job_id", sa.Text(), nullable=False),
        sa.Column("cluster", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("slurm_reason", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("vo", sa.Text(), nullable=False),
        sa.Column("accounting_group", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("partition", sa.Text(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("job_directory", sa.Text(), nullable=False),
        sa.Column("run_folder", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("requested_cores", sa.BigInteger(), nullable=True),
        sa.Column("requested_memory_mb", sa.BigInteger(), nullable=True),
        sa.Column("requested_seconds", sa.BigInteger(), nullable=True),
        sa.Column("requested_gpus", sa.BigInteger(), nullable=True),
        sa.Column("cores", sa.BigInteger(), nullable=True),
        sa.Column("memory_mb", sa.BigInteger(), nullable=True),
        sa.Column("restarts", sa.BigInteger(), nullable=True),
        sa.Column("exit_code", sa.BigInteger(), nullable=True),
        sa.Column("exit_signal", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("wall_seconds", sa.Double(), nullable=True),
        sa.Column("user_cpu", sa.Double(), nullable=True),
        sa.Column("system_cpu", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("attempts_by_ce_job_id", "attempts", ["ce_job_id"])
    op.create_index("attempts_by_condor_id", "attempts", ["condor_id"])
    op.create_index("attempts_by_creation", "attempts", ["created_at"])
    op.create_index("attempts_by_end", "attempts", ["ended_at"])
    op.create_index("attempts_by_node", "attempts", ["node", "created_at"])
    op.create_index("attempts_by_slurm_id", "attempts", ["slurm_id"])
    op.create_index("attempts_by_tag", "attempts", ["tag", "gateway", "username"], unique=True)
    op.create_index("attempts_by_user", "attempts", ["username", "created_at"])
    op.create_index(
        "live_attempts",
        "attempts",
        ["state", "created_at"],
        sqlite_where=sa.text("outcome IS NULL"),
        postgresql_where=sa.text("outcome IS NULL"),
    )
    op.create_table(
        "condor_jobs",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("condor_id", sa.Text(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("username", sa.Text(), nullable=False),
        sa.Column("vo", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("routed_from", sa.Text(), nullable=False),
        sa.Column("routed_to", sa.Text(), nullable=False),
        sa.Column("gahp_id", sa.Text(), nullable=False),
        sa.Column("slurm_id", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("universe", sa.BigInteger(), nullable=True),
        sa.Column("exit_code", sa.BigInteger(), nullable=True),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("status_at", sa.Double(), nullable=True),
        sa.Column("completed_at", sa.Double(), nullable=True),
        sa.Column("ad", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("condor_jobs_by_arrival", "condor_jobs", ["queued_at"])
    op.create_index("condor_jobs_by_completion", "condor_jobs", ["completed_at"])
    op.create_index("condor_jobs_by_id", "condor_jobs", ["condor_id", "gateway", "queued_at"], unique=True)
    op.create_index("condor_jobs_by_slurm_id", "condor_jobs", ["slurm_id"])
    op.create_index("condor_jobs_by_source", "condor_jobs", ["routed_from"])
    op.create_index(
        "queued_condor_jobs",
        "condor_jobs",
        ["gateway", "condor_id"],
        sqlite_where=sa.text("place = 'queue'"),
        postgresql_where=sa.text("place = 'queue'"),
    )
    op.create_table(
        "daily_totals",
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("username", sa.Text(), nullable=False),
        sa.Column("vo", sa.Text(), nullable=False),
        sa.Column("cluster", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("succeeded", sa.BigInteger(), nullable=False),
        sa.Column("core_seconds", sa.Double(), nullable=False),
        sa.Column("queue_count", sa.BigInteger(), nullable=False),
        sa.Column("queue_seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("day", "gateway", "username", "vo", "cluster", "outcome"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "decisions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("username", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("decisions_by_digest", "decisions", ["digest"], unique=True)
    op.create_index("decisions_by_policy", "decisions", ["policy", "at"])
    op.create_index("decisions_by_time", "decisions", ["at"])
    op.create_table(
        "pruned_decisions",
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("decisions", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("gateway", "policy", "action"),
    )
    op.create_table(
        "events",
        sa.Column(
            "attempt_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False
        ),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("attempt_id", "at", "kind"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "queue_entries",
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("cluster_id", sa.BigInteger(), nullable=False),
        sa.Column("proc_id", sa.BigInteger(), nullable=False),
        sa.Column("generation", sa.BigInteger(), nullable=False),
        sa.Column("ad", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("gateway", "cluster_id", "proc_id"),
    )
    op.create_table(
        "scripts",
        sa.Column(
            "attempt_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False
        ),
        sa.Column("script", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("attempt_id"),
    )
    op.create_table(
        "services",
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("current_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("gateway"),
    )
    op.create_table(
        "slurm_calls",
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("username", sa.Text(), nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("calls", sa.Double(), nullable=False),
        sa.Column("errors", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("last_success_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("gateway", "username", "operation"),
    )
    op.create_table(
        "sources",
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("position", sa.Text(), nullable=False),
        sa.Column("fault", sa.Text(), nullable=False),
        sa.Column("checked_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("gateway", "name"),
    )
    op.create_table(
        "totals",
        sa.Column("gateway", sa.Text(), nullable=False),
        sa.Column("vo", sa.Text(), nullable=False),
        sa.Column("cluster", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("succeeded", sa.BigInteger(), nullable=False),
        sa.Column("core_seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("gateway", "vo", "cluster", "outcome"),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Their large values are packed already.
        for table in "condor_jobs", "queue_entries", "scripts":
            op.execute(f"ALTER TABLE {table} SET (toast_tuple_target = 8160)")
