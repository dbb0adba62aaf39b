-- A small email stays in its row, which spares two more rows and their index entries.
ALTER TABLE sendtrail.outgoing SET (toast_tuple_target = 4080);

-- HTML shrinks to a fraction, and lz4 costs less than writing the rest would.
DO $$ BEGIN
    ALTER TABLE sendtrail.outgoing ALTER email SET COMPRESSION lz4, ALTER email SET STORAGE EXTENDED;
    ALTER TABLE sendtrail.batches ALTER body SET COMPRESSION lz4, ALTER body SET STORAGE EXTENDED;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- This server was built without it.
END $$;
