from phigate.models.wire import parse_event
from phigate.text.scores import score_text
from tests.scoring.fleet import Fleet


def test_the_real_embedder_finds_drift_from_the_goal():
    fleet = Fleet()
    fleet.send("session", session="s", goal="Roll out the new version of the payment service")

    def exposure(description):
        raw = b'{"type":"action","world":"w","id":"%d","session":"s","agent":"a","name":"n","description":"%b"}'
        raw %= (len(description), description)
        fleet.send_bytes(raw, score_text(fleet.engine.text_request(parse_event(raw))))
        return fleet.decisions[-1].risk.exposure

    assert exposure(b"Deploy payment service version 2") == 0
    assert exposure(b"Bake sourdough bread with rye flour") > 0.4
