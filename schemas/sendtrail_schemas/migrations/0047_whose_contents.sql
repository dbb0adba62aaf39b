-- Whether a key that is bound to its tenant sent it through Resend's own API.
ALTER TABLE sendtrail.outgoing ADD key_is_bound boolean;
