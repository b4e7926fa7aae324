-- +goose Up
-- A key is kept only as its SHA-256. Times are Unix microseconds, and 0 is "never".
CREATE TABLE api_keys (
    id            TEXT   PRIMARY KEY,
    hash          BYTEA  NOT NULL UNIQUE,
    name          TEXT   NOT NULL,
    user_name     TEXT   NOT NULL,
    team          TEXT   NOT NULL,
    role          TEXT   NOT NULL,
    repo          TEXT   NOT NULL,
    standard_only BIGINT NOT NULL,
    max_effort    TEXT   NOT NULL,
    priority      TEXT   NOT NULL,
    rpm           BIGINT NOT NULL,
    tpm           BIGINT NOT NULL,
    expires_at    BIGINT NOT NULL,
    parent_id     TEXT   NOT NULL, -- the member's or viewer's key that made this one
    created_at    BIGINT NOT NULL,
    created_by    TEXT   NOT NULL,
    revoked_at    BIGINT NOT NULL,
    revoked_by    TEXT   NOT NULL
);
CREATE INDEX api_keys_by_user ON api_keys (user_name);

-- revision rises whenever a key is revoked or restored, so that a replica learns
-- from one row whether the keys that it remembers still stand. given_id is the
-- key that TIERGATE_ADMIN_KEY held last.
CREATE TABLE api_keys_head (revision BIGINT NOT NULL, given_id TEXT NOT NULL);
INSERT INTO api_keys_head (revision, given_id) VALUES (1, '');
