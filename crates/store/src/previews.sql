-- Format 3 adds the previews of patches. A patch itself is an edit in the journal.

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
