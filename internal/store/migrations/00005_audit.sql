-- +goose Up

-- One row: how far calls and events are sealed, and the chain's hashes there.
-- The sealed calls are also exactly those that are in the roll-ups. Calls up to
-- pruned, all started before pruned_before, may have been deleted by retention.
CREATE TABLE audit_state (
    id            BIGINT PRIMARY KEY,
    calls         BIGINT NOT NULL DEFAULT 0,
    calls_hash    BYTEA  NOT NULL DEFAULT '',
    events        BIGINT NOT NULL DEFAULT 0,
    events_hash   BYTEA  NOT NULL DEFAULT '',
    sealed_at     BIGINT NOT NULL DEFAULT 0,
    pruned        BIGINT NOT NULL DEFAULT 0,
    pruned_hash   BYTEA  NOT NULL DEFAULT '',
    pruned_before BIGINT NOT NULL DEFAULT 0
);
INSERT INTO audit_state (id) VALUES (1);

-- The first bytes of each sealed row's digest, by which a broken chain names the row.
CREATE TABLE audit_marks (
    strand TEXT   NOT NULL,
    block  BIGINT NOT NULL,
    marks  BYTEA  NOT NULL,
    PRIMARY KEY (strand, block)
);
