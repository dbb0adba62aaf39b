DROP INDEX CONCURRENTLY IF EXISTS sendtrail.suppressions_to_respell;
CREATE INDEX CONCURRENTLY suppressions_to_respell ON sendtrail.suppressions (address)
    WHERE normalised IS NULL AND address ~ '[^ -~]|^mailto:|[.]$|xn--';
