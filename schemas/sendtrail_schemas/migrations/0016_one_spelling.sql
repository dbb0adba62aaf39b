-- Null in the rows of the version before, which kept an address as it was spelled.
ALTER TABLE sendtrail.suppressions ADD normalised boolean;

-- How far the other tables have been looked through for such rows.
CREATE TABLE sendtrail.respelling (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    began_at      timestamptz NOT NULL DEFAULT now(),
    checked_until timestamptz NOT NULL DEFAULT now()
);

INSERT INTO sendtrail.respelling DEFAULT VALUES;

-- Decodes punycode (RFC 3492), for which Postgres has nothing. Any other label stays as it is.
CREATE FUNCTION sendtrail.unicode_label(label text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    parts text[] := regexp_match(label COLLATE "C", '^xn--(?:(.*)-)?([a-z0-9]+)$');
    decoded text := coalesce(parts[1], '');
    code bigint := 128;
    place bigint := 0;
    delta bigint := 0;
    weight bigint := 1;
    bias integer := 72;
    damping integer := 700;
    k integer := 36;
    digit integer;
    threshold integer;
BEGIN
    IF parts IS NULL OR length(label) > 63 THEN RETURN label; END IF;
    FOR n IN 1 .. length(parts[2]) LOOP
        digit := strpos('abcdefghijklmnopqrstuvwxyz0123456789', substr(parts[2], n, 1)) - 1;
        delta := delta + digit * weight;
        threshold := least(greatest(k - bias, 1), 26);
        IF delta > 2147483647 THEN RETURN label; END IF;
        IF digit >= threshold THEN
            weight := weight * (36 - threshold);
            k := k + 36;
            CONTINUE;
        END IF;
        code := code + (place + delta) / (length(decoded) + 1);
        place := (place + delta) % (length(decoded) + 1) + 1;
        IF code > 1114111 OR code BETWEEN 55296 AND 57343 THEN RETURN label; END IF;
        decoded := overlay(decoded PLACING chr(code::integer) FROM place::integer FOR 0);
        delta := delta / damping + delta / damping / length(decoded);
        bias := 0;
        WHILE delta > 455 LOOP
            delta := delta / 35;
            bias := bias + 36;
        END LOOP;
        bias := bias + 36 * delta / (delta + 38);
        damping := 2; delta := 0; weight := 1; k := 36;
    END LOOP;
    RETURN CASE WHEN weight = 1 THEN decoded ELSE label END;
END $$;

-- These are in PL/pgSQL because it keeps its plans, and they are called for each of many rows.
CREATE OR REPLACE FUNCTION sendtrail.address_digest(address text) RETURNS text
LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN (SELECT 'erased:' || encode(sha256(key || convert_to(address, 'UTF8')), 'hex')
            FROM sendtrail.erasure_key WHERE only_row);
END $$;

-- Every digest under which an address may have been erased. One that was made from a domain in
-- Unicode cannot be made anew, since the address is gone.
CREATE FUNCTION sendtrail.address_digests(address text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    domain text := split_part(address, '@', -1);
    unicode text;
BEGIN
    IF strpos(domain, 'xn--') = 0 THEN RETURN ARRAY[sendtrail.address_digest(address)]; END IF;
    SELECT left(address, -length(domain)) || string_agg(sendtrail.unicode_label(label), '.' ORDER BY n)
    INTO unicode FROM unnest(string_to_array(domain, '.')) WITH ORDINALITY AS labels (label, n);
    RETURN ARRAY(SELECT DISTINCT sendtrail.address_digest(spelling)
                 FROM unnest(ARRAY[address, unicode, normalize(unicode, NFD)]) AS spelling);
END $$;

-- What stands for an address in the list of suppressions. If it was erased in several spellings,
-- that is the digest with the latest news.
CREATE OR REPLACE FUNCTION sendtrail.suppression_key(address text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    digests text[];
BEGIN
    IF NOT EXISTS (SELECT FROM sendtrail.erasures) THEN RETURN address; END IF;
    digests := sendtrail.address_digests(address);
    IF cardinality(digests) = 1 THEN
        RETURN coalesce((SELECT digest FROM sendtrail.erasures WHERE digest = digests[1]), address);
    END IF;
    RETURN coalesce((
        SELECT digest FROM sendtrail.erasures
        LEFT JOIN sendtrail.suppressions AS known ON known.address = digest
        WHERE digest = ANY(digests) ORDER BY changed_at DESC NULLS LAST, digest LIMIT 1), address);
END $$;
