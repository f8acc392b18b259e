pytest_plugins = ["tests.kafka_fixtures", "tests.client_fixtures"]
