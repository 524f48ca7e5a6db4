-- Format 4 adds where files came from, and which files reswarm has written.

-- A server with roots reaches only the files that have a source under one. A recovered file has its parent's.
CREATE TABLE sources (
    sha256 TEXT NOT NULL,
    path   TEXT NOT NULL,       -- with no link in it
    PRIMARY KEY (sha256, path)
) STRICT, WITHOUT ROWID;

-- A file may be replaced only while it holds what is recorded here, and only by one about the same subject.
CREATE TABLE written (
    path    TEXT NOT NULL,      -- with no link in it
    sha256  TEXT NOT NULL,
    subject TEXT NOT NULL,      -- a program's id, a file's SHA-256, `batch` or `store`
    PRIMARY KEY (path, sha256)
) STRICT, WITHOUT ROWID;
