-- The version before let a viewer's links and sessions become an admin's when the name was
-- promoted, and kept no record of that. Only a name's newest link is surely for its present role.
DELETE FROM sendtrail.sign_in_tokens AS token
WHERE name IN (SELECT name FROM sendtrail.sign_ins WHERE role = 'admin')
  AND (kind = 'session' OR expires_at < (
      SELECT max(expires_at) FROM sendtrail.sign_in_tokens WHERE name = token.name AND kind = 'link'));
