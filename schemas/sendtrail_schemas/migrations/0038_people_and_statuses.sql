ALTER TABLE sendtrail.sign_ins
    ADD COLUMN time_zone text,
    -- The issuer and the subject, of a person who signs in through OpenID Connect.
    ADD COLUMN subject text UNIQUE;

-- Null while a change runs, and in the entries of earlier versions.
ALTER TABLE sendtrail.activity ADD COLUMN status text;
