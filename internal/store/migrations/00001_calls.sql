-- +goose Up
-- Settled calls, append-only. seq has no gaps and follows the order of commits.
-- Times are Unix microseconds and amounts are nano-dollars.
CREATE TABLE calls (
    seq               BIGINT PRIMARY KEY,
    id                TEXT   NOT NULL,
    started_at        BIGINT NOT NULL,
    user_name         TEXT   NOT NULL,
    team              TEXT   NOT NULL,
    key_id            TEXT   NOT NULL,
    repo              TEXT   NOT NULL,
    conversation      TEXT   NOT NULL,
    root_conversation TEXT   NOT NULL,
    agent             TEXT   NOT NULL,
    format            TEXT   NOT NULL,
    requested_model   TEXT   NOT NULL,
    model             TEXT   NOT NULL,
    tier              TEXT   NOT NULL,
    class             TEXT   NOT NULL,
    rule              TEXT   NOT NULL,
    reason            TEXT   NOT NULL,
    rerouted          BIGINT NOT NULL,
    guard             TEXT   NOT NULL,
    effort            TEXT   NOT NULL,
    status            BIGINT NOT NULL,
    outcome           TEXT   NOT NULL,
    error_code        TEXT   NOT NULL,
    attempts          BIGINT NOT NULL,
    input_tokens      BIGINT NOT NULL,
    cached_tokens     BIGINT NOT NULL,
    output_tokens     BIGINT NOT NULL,
    reasoning_tokens  BIGINT NOT NULL,
    searches          BIGINT NOT NULL,
    usage_source      TEXT   NOT NULL,
    cost              BIGINT NOT NULL,
    standard_cost     BIGINT NOT NULL,
    list_cost         BIGINT NOT NULL,
    waited_us         BIGINT NOT NULL,
    duration_us       BIGINT NOT NULL
);
-- A call's id starts with its time, so this index also finds a call by id.
CREATE INDEX calls_by_time ON calls (started_at);

-- One row: the seq of the newest call. Whoever changes calls or open_calls locks it.
CREATE TABLE ledger_head (seq BIGINT NOT NULL);
INSERT INTO ledger_head (seq) VALUES (0);

-- Calls in flight. packed is a JSON array of the columns of calls, from id on:
-- the row to book if the replica dies. The rest is what budgets need.
CREATE TABLE open_calls (
    id         BIGINT PRIMARY KEY,
    replica    BIGINT NOT NULL,
    hold       BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    user_name  TEXT   NOT NULL,
    team       TEXT   NOT NULL,
    key_id     TEXT   NOT NULL,
    repo       TEXT   NOT NULL,
    packed     TEXT   NOT NULL
);
