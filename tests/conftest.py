import logging

import pytest

pytest_plugins = ["tests.kafka_fixtures", "tests.client_fixtures"]


@pytest.fixture(autouse=True)
def restore_log_levels():
    """A command that runs in the tests' own process silences some loggers, whose lines other tests read."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("aiokafka", "phigate", "phigate.streams"))}
    yield
    for logger, level in levels.items():
        logger.setLevel(level)
