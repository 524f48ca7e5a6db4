-- Format 3, the first to be released. A released format never changes: add a step to STEPS in database.rs instead.

-- A program is a file's content, a slice of it and a processor.
CREATE TABLE programs (
    id        TEXT PRIMARY KEY,
    sha256    TEXT NOT NULL,
    slice     TEXT NOT NULL,    -- empty for a file that holds one program
    arch      TEXT NOT NULL,
    file_name TEXT NOT NULL,    -- for people; the first name that it was opened under
    options   TEXT NOT NULL,    -- JSON
    recency   INTEGER NOT NULL, -- among one file's programs, a path means the highest
    UNIQUE (sha256, slice, arch)
) STRICT;

-- A branch sees its own changes, and its parent's up to `forked_after`.
CREATE TABLE branches (
    id           INTEGER PRIMARY KEY,
    program      TEXT NOT NULL REFERENCES programs,
    name         TEXT NOT NULL,
    parent       INTEGER REFERENCES branches,
    forked_after INTEGER,
    UNIQUE (program, name)
) STRICT;

-- Rows here and in `edits` are only ever added.
CREATE TABLE changes (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    branch INTEGER NOT NULL REFERENCES branches,
    author TEXT NOT NULL,
    run    TEXT,
    time   INTEGER NOT NULL,    -- seconds since 1970
    undoes INTEGER REFERENCES changes
) STRICT;
CREATE INDEX changes_by_branch ON changes (branch, id);
CREATE INDEX changes_by_undone ON changes (undoes) WHERE undoes IS NOT NULL;

CREATE TABLE edits (
    change   INTEGER NOT NULL REFERENCES changes,
    position INTEGER NOT NULL,
    entity   TEXT NOT NULL,     -- its kind
    rva      INTEGER,           -- from the image's base; 64 bits, wrapped into a signed number
    key      TEXT NOT NULL,     -- what else identifies it, such as a variable's id
    old      TEXT,              -- null: it had no value
    new      TEXT,              -- null: its value is deleted
    PRIMARY KEY (change, position)
) STRICT, WITHOUT ROWID;

-- The runs of agents.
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

-- Patches that wait to be applied. A patch itself is an edit in the journal.
CREATE TABLE previews (
    id      TEXT PRIMARY KEY,
    program TEXT NOT NULL REFERENCES programs,
    expires INTEGER NOT NULL,   -- seconds since 1970
    content TEXT NOT NULL       -- JSON
) STRICT;

-- Space for new code and data. It is the program's and not a branch's, so that branches can be merged.
CREATE TABLE reservations (
    program TEXT NOT NULL REFERENCES programs,
    start   INTEGER NOT NULL,   -- from the image's base
    size    INTEGER NOT NULL,
    preview TEXT NOT NULL,
    expires INTEGER,            -- null once the patch is applied, since an undone one can be redone
    PRIMARY KEY (program, start)
) STRICT;
