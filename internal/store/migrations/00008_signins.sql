-- +goose Up
-- A sign-in to the dashboard is kept only as the SHA-256 of its token. It holds no
-- role: that is read from the key, or from the groups and the settings, at each request.
CREATE TABLE sign_ins (
    hash        BYTEA  PRIMARY KEY,
    kind        TEXT   NOT NULL, -- "cookie", or "link" for one that can be exchanged for a cookie once
    key_id      TEXT   NOT NULL, -- empty after single sign-on
    issuer      TEXT   NOT NULL,
    user_name   TEXT   NOT NULL,
    group_names TEXT   NOT NULL, -- a JSON list of the user's groups that the settings named
    expires_at  BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_user ON sign_ins (user_name, key_id, expires_at);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);

-- A row here says that the store holds made-up calls, and every page then says so.
CREATE TABLE sample_marks (marked_at BIGINT NOT NULL);
