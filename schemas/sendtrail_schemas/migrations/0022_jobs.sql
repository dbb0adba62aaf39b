-- Long work, such as a replay. Whoever holds the lease runs it, and stores its progress each step.
CREATE TABLE sendtrail.jobs (
    id         text COLLATE "C" PRIMARY KEY,
    kind       text NOT NULL,
    tenant     text COLLATE "C", -- null unless it concerns one tenant only
    started_by text NOT NULL,
    state      text NOT NULL DEFAULT 'running'
               CHECK (state IN ('running', 'done', 'failed', 'canceled')),
    total      bigint,
    done       bigint NOT NULL DEFAULT 0,
    result     jsonb NOT NULL DEFAULT '{}',
    error      text,
    failures   integer NOT NULL DEFAULT 0,
    arguments  jsonb,
    checkpoint jsonb,
    lease      text,
    due_at     timestamptz NOT NULL DEFAULT now(), -- when another process may take it
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    ended_at   timestamptz
);

CREATE INDEX jobs_running ON sendtrail.jobs (due_at) WHERE state = 'running';
CREATE INDEX jobs_by_time ON sendtrail.jobs (created_at, id);
