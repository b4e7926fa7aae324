-- +goose Up

-- The sums of the calls that started in each quarter of an hour, packed as
-- cells. They belong to no time zone, and outlive the calls. Only a quarter's
-- last part grows; through is the seq of the batch that last added to it.
CREATE TABLE rollup_quarters (
    starts_at BIGINT NOT NULL,
    part      BIGINT NOT NULL,
    through   BIGINT NOT NULL,
    cells     BYTEA  NOT NULL,
    PRIMARY KEY (starts_at, part)
);

-- The local days whose parts below are complete and current. Both tables can
-- be made again from the quarters.
CREATE TABLE rollup_days (
    starts_at BIGINT PRIMARY KEY,
    ends_at   BIGINT NOT NULL
);

CREATE TABLE rollup_day_parts (
    starts_at BIGINT NOT NULL,
    view_id   BIGINT NOT NULL,
    shard     BIGINT NOT NULL,
    part      BIGINT NOT NULL,
    cells     BYTEA  NOT NULL,
    PRIMARY KEY (starts_at, view_id, shard, part)
);
