-- Times are seconds since 1970, on the log's clock. A body is the record as it stands in the log.

-- One row: where the log is read next, and before what time records have been dropped.
CREATE TABLE progress (cursor BLOB NOT NULL, dropped_before REAL);
INSERT INTO progress VALUES ('null', NULL);

-- What agents and operators sent, but for claims and edges. The subject is an action's id, or a session's name.
CREATE TABLE events (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, world TEXT NOT NULL, type TEXT NOT NULL, id TEXT NOT NULL,
    subject TEXT NOT NULL, body BLOB NOT NULL
);
CREATE INDEX events_by_time ON events (at);
CREATE INDEX events_by_subject ON events (world, subject, type);

CREATE TABLE rejects (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, world TEXT NOT NULL, id TEXT NOT NULL, refused INTEGER NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (world, id, at)
);
CREATE INDEX rejects_by_time ON rejects (at);

-- A reject carries its event's time, which tells it from another event with the same id.
CREATE VIEW accepted_events AS
SELECT * FROM events AS e WHERE NOT EXISTS (
    SELECT 1 FROM rejects AS r
    WHERE r.world = e.world AND r.id = e.id AND r.at BETWEEN e.at - 0.0005 AND e.at + 0.0005 AND r.refused
);

-- Every revision. The status is allowed, wouldBlock, ask or blocked. An action is pending while a person could lift
-- its block, and either its agent said that it waits or a rule asks.
CREATE TABLE decisions (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, world TEXT NOT NULL, action TEXT NOT NULL, digest TEXT NOT NULL,
    revision INTEGER NOT NULL, session TEXT, agent TEXT, tool TEXT, status TEXT NOT NULL, dry_run INTEGER NOT NULL,
    charged REAL NOT NULL, pending INTEGER NOT NULL, wait_until REAL NOT NULL, latest INTEGER NOT NULL DEFAULT 1,
    body BLOB NOT NULL,
    UNIQUE (world, action, digest, revision, at)
);
CREATE INDEX decisions_by_time ON decisions (at);
CREATE INDEX decisions_by_world ON decisions (world, at);
CREATE INDEX decisions_by_session ON decisions (session, at);
CREATE INDEX decisions_by_agent ON decisions (agent, at);
CREATE INDEX decisions_by_tool ON decisions (tool, at);
CREATE INDEX decisions_stopped ON decisions (at) WHERE status != 'allowed';
CREATE INDEX decisions_pending ON decisions (max(wait_until, at)) WHERE pending AND latest;

-- Each distinct reason and warning of a decision or of its earlier revisions. The effect is the status that it came
-- with, or warn.
CREATE TABLE reasons (
    decision INTEGER NOT NULL, code TEXT NOT NULL, rule TEXT NOT NULL, effect TEXT NOT NULL, at REAL NOT NULL,
    world TEXT NOT NULL, counted INTEGER NOT NULL,
    PRIMARY KEY (decision, code, rule)
) WITHOUT ROWID;
CREATE INDEX reasons_by_code ON reasons (code, at);
CREATE INDEX reasons_by_rule ON reasons (rule, at);
CREATE INDEX reasons_by_world ON reasons (world, at, effect, counted);
CREATE TRIGGER reasons_go_with_their_decision AFTER DELETE ON decisions
BEGIN
    DELETE FROM reasons WHERE decision = old.seq;
END;

CREATE TABLE coherence (seq INTEGER PRIMARY KEY, at REAL NOT NULL, world TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX coherence_by_time ON coherence (at);
CREATE INDEX coherence_by_world ON coherence (world, at);

-- Each world's last Φ update. The gravity of the bands healthy, monitor and pause is 0, 1 and 2.
CREATE TABLE worlds (
    world TEXT PRIMARY KEY, at REAL NOT NULL, active REAL NOT NULL, gravity INTEGER NOT NULL, score REAL NOT NULL,
    contradictions INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX worlds_by_activity ON worlds (active);
