-- The addresses of a running import of suppressions, a thousand to a row.
CREATE TABLE sendtrail.import_parts (
    job_id    text COLLATE "C" NOT NULL REFERENCES sendtrail.jobs ON DELETE CASCADE,
    number    integer NOT NULL,
    size      integer NOT NULL,
    changed   integer, -- null until they are suppressed here
    addresses text[] NOT NULL, -- One that was erased is null.
    PRIMARY KEY (job_id, number)
);

-- However a job ends, its addresses go in the same transaction.
CREATE FUNCTION sendtrail.delete_import_parts() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM sendtrail.import_parts WHERE job_id = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER job_ended AFTER UPDATE OF state ON sendtrail.jobs
FOR EACH ROW WHEN (NEW.state <> 'running') EXECUTE FUNCTION sendtrail.delete_import_parts();

-- Null if an operator made the pause, and then no tenant can end it.
ALTER TABLE sendtrail.pauses ADD by_tenant text;
