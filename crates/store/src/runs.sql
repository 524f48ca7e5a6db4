-- Format 2 adds the runs of agents.

CREATE TABLE runs (
    id      TEXT PRIMARY KEY,
    program TEXT NOT NULL REFERENCES programs,
    started INTEGER NOT NULL,   -- seconds since 1970
    request TEXT NOT NULL,      -- JSON: what it was asked to do
    state   TEXT NOT NULL,      -- open, finished or undone
    summary TEXT                -- JSON: how it last ended
) STRICT;

-- What each agent was told, replied and called, in order. Rows are only ever added.
CREATE TABLE steps (
    id    INTEGER PRIMARY KEY,
    run   TEXT NOT NULL REFERENCES runs,
    agent TEXT NOT NULL,
    step  TEXT NOT NULL         -- JSON
) STRICT;
CREATE INDEX steps_by_agent ON steps (run, agent);

-- What a run's own code has decided, so that it decides the same when it is resumed.
CREATE TABLE decisions (
    run   TEXT NOT NULL REFERENCES runs,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,        -- JSON
    PRIMARY KEY (run, name)
) STRICT;
