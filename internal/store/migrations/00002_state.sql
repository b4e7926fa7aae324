-- +goose Up

-- Changes other than calls, for the audit chain. Rows are only ever added.
CREATE TABLE events (
    seq     BIGINT PRIMARY KEY,
    at      BIGINT NOT NULL,
    kind    TEXT NOT NULL,
    actor   TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail  TEXT NOT NULL
);

-- One row: the seq of the newest event. Its lock orders the commits.
CREATE TABLE events_head (
    id  BIGINT PRIMARY KEY,
    seq BIGINT NOT NULL
);
INSERT INTO events_head (id, seq) VALUES (1, 0);
