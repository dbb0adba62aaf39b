-- Each address and each `@domain`. A tsvector, since GIN can match the start of one of its words.
CREATE FUNCTION sendtrail.search_terms(addresses text[]) RETURNS tsvector LANGUAGE sql IMMUTABLE
RETURN array_to_tsvector(ARRAY(
    SELECT unnest(ARRAY[address, '@' || split_part(address, '@', -1)])
    FROM unnest(addresses) AS address WHERE address <> ''));
