"""The policies' decisions and the admins' orders are copied once, and a ledger speaks only for its owner."""

from dataclasses import astuple

from blahp_py.archive.copying import ledger_reader
from blahp_py.archive.copying.orders import OrdersSource
from blahp_py.archive.decisions import decisions
from blahp_py.backfill import orders
from blahp_py.ledger.records import Decision
from tests.support.archive import DAY, T0


def found(archive, *arguments, **options):
    with archive.reading() as connection:
        return decisions(connection, *arguments, **options)


def give(gateway, *given):
    source = OrdersSource(gateway.folder / "orders.jsonl")
    orders.append(source.path, given)
    gateway.sources = list(dict.fromkeys([*gateway.sources, source]))
    return source.path


def test_a_ledger_s_decisions_bind_only_its_owner(gateway, archive):
    order = Decision(T0, "node", "block", "n[1-2]", "They eat jobs.", "vo:cms", "root", T0 + 60)
    give(gateway, order)
    ledger = gateway.ledger()
    ledger.decide(order)
    ledger.decide(Decision(T0 + 1, "pool", "standby", "beta", "It is down."))
    ledger.connection.execute("INSERT INTO decisions VALUES (NULL, 'soon', 'node', '', '', '', '', '', 0)")
    assert list(gateway.sync().faults) == ["ledger of pilot"]
    assert found(archive, username="") == [("ce1", "", *astuple(order))]
    assert found(archive, "node", username="pilot") == [
        ("ce1", "pilot", T0, "node", "block", "n[1-2]", "They eat jobs.", "user:pilot", "", T0 + 60)
    ]
    assert [row.subject for row in found(archive, since=T0 + 1) + found(archive, limit=1)] == ["beta", "beta"]
    assert found(archive, gateway="ce2") == []


def test_decisions_are_copied_once_when_their_sources_start_anew(gateway, archive):
    ledger, many = gateway.ledger(), ledger_reader.DECISIONS + 1
    for number in range(many):
        ledger.decide(Decision(T0, "node", "block", f"n{number}", ""))
    path = give(gateway, *(Decision(T0, "gateway", action, "", "\0") for action in ("standby", "in_service")))
    gateway.sync()
    assert len(found(archive, limit=None)) == many + 2

    ledger.connection.execute("UPDATE ledger SET id = 'another'")
    path.write_text(path.read_text().partition("\n")[2])
    give(gateway, Decision(T0, "gateway", "skip", "x" * 10_000, ""))
    gateway.sync()
    assert len(found(archive, limit=None)) == many + 3
    assert [row.action for row in found(archive, "gateway")] == ["skip", "in_service", "standby"]


def test_old_decisions_are_pruned_and_not_taken_in_again_but_orders_stay(gateway, archive):
    ledger, both = gateway.ledger(), [Decision(at, "node", "block", "n1", "") for at in (T0 - 100 * DAY, T0)]
    give(gateway, *both), ledger.decide(both[0]), ledger.decide(both[1])
    gateway.sync()
    assert len(found(archive)) == 4
    gateway.sync(retention_days=30)
    give(gateway, both[0]), ledger.decide(both[0])
    gateway.sync(retention_days=30)
    assert sorted((row.username, row.at) for row in found(archive)) == [("", T0 - 100 * DAY), ("", T0), ("pilot", T0)]
