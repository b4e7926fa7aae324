-- +goose Up
-- Muse Code subscriptions. Nothing here counts as spend. Times are Unix
-- microseconds, 0 for none, and a "used" is in hundredths of a per cent.

-- Everyone who has reported or imported, with their newest reading.
CREATE TABLE quota_people (
    user_name       TEXT   PRIMARY KEY,
    team            TEXT   NOT NULL,
    tier            TEXT   NOT NULL DEFAULT '',
    as_of           BIGINT NOT NULL DEFAULT 0,
    window_used     BIGINT NOT NULL DEFAULT 0,
    window_resets   BIGINT NOT NULL DEFAULT 0,
    window_runs_out BIGINT NOT NULL DEFAULT 0,
    weekly_used     BIGINT NOT NULL DEFAULT 0,
    weekly_resets   BIGINT NOT NULL DEFAULT 0,
    weekly_runs_out BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE quota_readings (
    user_name     TEXT   NOT NULL,
    as_of         BIGINT NOT NULL,
    tier          TEXT   NOT NULL,
    window_used   BIGINT NOT NULL,
    window_resets BIGINT NOT NULL,
    weekly_used   BIGINT NOT NULL,
    weekly_resets BIGINT NOT NULL,
    PRIMARY KEY (user_name, as_of)
) /* sqlite: WITHOUT ROWID */;

-- One row a window, named by the reset time that its first reading gave.
CREATE TABLE quota_windows (
    user_name  TEXT   NOT NULL,
    kind       TEXT   NOT NULL,
    resets_at  BIGINT NOT NULL,
    peak       BIGINT NOT NULL,
    ran_out_at BIGINT NOT NULL,
    PRIMARY KEY (user_name, kind, resets_at)
) /* sqlite: WITHOUT ROWID */;

-- A hash of the user and the identity of each log record that was imported.
CREATE TABLE quota_records (id BYTEA PRIMARY KEY) /* sqlite: WITHOUT ROWID */;

-- Imported work, summed by the quarter of an hour. repos has a name a line.
-- routed is 1 once the gateway has seen the conversation: the ledger has it then.
CREATE TABLE quota_work (
    user_name        TEXT   NOT NULL,
    root             TEXT   NOT NULL,
    id               BYTEA  NOT NULL, -- a hash of the conversation, quarter, repos and model
    conversation     TEXT   NOT NULL,
    repos            TEXT   NOT NULL,
    model            TEXT   NOT NULL,
    routed           BIGINT NOT NULL,
    first_at         BIGINT NOT NULL,
    last_at          BIGINT NOT NULL,
    calls            BIGINT NOT NULL,
    unpriced_calls   BIGINT NOT NULL,
    prompts          BIGINT NOT NULL,
    input_tokens     BIGINT NOT NULL,
    cached_tokens    BIGINT NOT NULL,
    output_tokens    BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    worth            BIGINT NOT NULL,
    PRIMARY KEY (user_name, root, id)
) /* sqlite: WITHOUT ROWID */;

-- One row: until when the ledger has been searched for imported conversations.
CREATE TABLE quota_head (checked_at BIGINT NOT NULL);
INSERT INTO quota_head (checked_at) VALUES (0);
