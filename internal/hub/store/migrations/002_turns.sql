-- For a renewed login or an agent's token, the login that it came from. For an
-- invite, the person who made it. Empty if there is none, or it is not known.
ALTER TABLE tokens ADD COLUMN origin TEXT NOT NULL DEFAULT '';
CREATE INDEX tokens_origin ON tokens (origin);

-- poll_id names the daemon's latest request for its seats.
ALTER TABLE machines ADD COLUMN poll_id TEXT NOT NULL DEFAULT '';
ALTER TABLE machines ADD COLUMN gone BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE agents ADD COLUMN environment_text TEXT NOT NULL DEFAULT '';

-- What a seat that no daemon runs says of itself.
CREATE TABLE own_reports (
    agent_id    TEXT PRIMARY KEY REFERENCES agents,
    report      TEXT NOT NULL,
    reported_at BIGINT NOT NULL
);

-- The id of the last message that the member has seen.
ALTER TABLE members ADD COLUMN read_to BIGINT NOT NULL DEFAULT 0;
UPDATE members SET read_to = coalesce((SELECT max(id) FROM messages WHERE messages.pod_id = members.pod_id), 0);

-- The messages that name a person, or answer one of theirs.
CREATE TABLE mentions (
    message_id BIGINT NOT NULL REFERENCES messages ON DELETE CASCADE,
    user_id    TEXT NOT NULL REFERENCES users,
    pod_id     TEXT NOT NULL,
    PRIMARY KEY (message_id, user_id)
);
CREATE INDEX mentions_user ON mentions (user_id, pod_id, message_id);

CREATE TABLE removals (
    pod_id     TEXT NOT NULL REFERENCES pods ON DELETE CASCADE,
    user_id    TEXT NOT NULL REFERENCES users,
    removed_at BIGINT NOT NULL,
    PRIMARY KEY (pod_id, user_id)
);

-- The forms that have been acted on.
CREATE TABLE submissions (
    hash       TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL
);

-- A turn has the id of its event, and outlasts it. The room shows it after the
-- message after_id, which is 0 until the turn ends.
CREATE TABLE turns (
    id           TEXT PRIMARY KEY,
    agent_id     TEXT NOT NULL REFERENCES agents,
    pod_id       TEXT NOT NULL REFERENCES pods ON DELETE CASCADE,
    message_id   BIGINT NOT NULL,
    asker_id     TEXT NOT NULL,
    after_id     BIGINT NOT NULL,
    report       TEXT NOT NULL,
    undoable     BOOLEAN NOT NULL,
    started_at   BIGINT NOT NULL,
    updated_at   BIGINT NOT NULL,
    stopped_by   TEXT NOT NULL DEFAULT '',
    asked_again  BOOLEAN NOT NULL DEFAULT FALSE,
    undo         TEXT NOT NULL DEFAULT '',
    undo_problem TEXT NOT NULL DEFAULT ''
);
CREATE INDEX turns_pod ON turns (pod_id, after_id);
CREATE INDEX turns_undoable ON turns (agent_id) WHERE undoable;

CREATE TABLE diffs (
    turn_id    TEXT PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    files      TEXT NOT NULL
);
