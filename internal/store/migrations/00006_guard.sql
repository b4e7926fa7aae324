-- +goose Up

-- One row for each indexed repo. Replicas poll this table to learn of changes.
CREATE TABLE guard_indexes (
    repo         TEXT PRIMARY KEY,
    generation   BIGINT NOT NULL, -- random: tells an index from one that was removed
    chunks       BIGINT NOT NULL,
    fingerprints BIGINT NOT NULL,
    created_at   BIGINT NOT NULL,
    updated_at   BIGINT NOT NULL
);

-- The fingerprints that each upload added, sorted and packed. seq counts from 1.
CREATE TABLE guard_chunks (
    repo TEXT NOT NULL,
    seq  BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (repo, seq)
);
