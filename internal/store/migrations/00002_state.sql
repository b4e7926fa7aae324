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

-- The processes that are using a shared store. Each counts up its own beats.
CREATE TABLE replicas (
    id    BIGINT PRIMARY KEY,
    beats BIGINT NOT NULL
);

-- Conversations that were once not open (marked = 1), or have been open from
-- their start (marked = 0). id is a hash of the user and the conversation's id.
CREATE TABLE conversations (
    id      BYTEA  PRIMARY KEY,
    marked  BIGINT NOT NULL,
    used_at BIGINT NOT NULL
) /* sqlite: WITHOUT ROWID */;

-- Responses and items that a provider keeps, and the calls that made them. The
-- provider's ids start with a time, so new rows share a few pages.
CREATE TABLE stored_ids (
    id        TEXT /* postgres: COLLATE "C" */ PRIMARY KEY,
    user_name TEXT   NOT NULL,
    model     TEXT   NOT NULL,
    was_open  BIGINT NOT NULL,
    used_at   BIGINT NOT NULL
) /* sqlite: WITHOUT ROWID */;

CREATE TABLE quarantines (
    upstream TEXT   PRIMARY KEY,
    reason   TEXT   NOT NULL,
    since    BIGINT NOT NULL
);

-- The alert outbox. A row outlives its delivery, so that it is raised once.
CREATE TABLE alerts (
    id        TEXT   PRIMARY KEY,
    message   TEXT   NOT NULL,
    raised_at BIGINT NOT NULL,
    due_at    BIGINT NOT NULL,
    delivered BIGINT NOT NULL
);
CREATE INDEX alerts_waiting ON alerts (raised_at) WHERE delivered = 0;
