import pytest


def receipts(fleet):
    return [(update.world, update.receipt) for update in fleet.coherence if update.receipt]


@pytest.mark.parametrize("world", ["w", "*"])
def test_an_applied_event_gets_a_receipt_only_if_it_asks_and_again_when_repeated(fleet, world):
    fleet.send("policy", world=world, policy={"epsilon": 0.5})
    assert receipts(fleet) == []
    for _ in range(2):
        fleet.send("policy", world=world, id="p", policy={"epsilon": 0.4}, receipt=True)
    assert receipts(fleet) == [(world, "p")] * 2


def test_a_refused_event_gets_no_receipt(fleet):
    fleet.send("approve", id="a", action="unknown", by="operator", receipt=True)
    assert (receipts(fleet), [reject.id for reject in fleet.rejects]) == ([], ["a"])
