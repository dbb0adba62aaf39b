-- The default method takes longer over a large body than all the rest of the pipeline.
DO $$ BEGIN
    ALTER TABLE sendtrail.archive ALTER body SET COMPRESSION lz4;
    ALTER TABLE sendtrail.outgoing
        ALTER email SET COMPRESSION lz4, ALTER variables SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- This server was built without it.
END $$;
