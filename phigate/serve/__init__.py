"""`phigate serve`: the gate in one process, with a folder in place of Kafka. docs/serve.md describes it.

`backend` steps events through the worker's driver and commits them. `log` is the file that a commit is synced to, and
`folder` keeps the worker's store in step with it. `alerts` feeds webhooks from the log, and `migration` moves the
state to a Kafka fleet.
"""
