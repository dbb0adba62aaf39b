#!/bin/sh
# Adds the passwords that .env lacks. Those that it has stay, since the volumes hold them too.
set -eu
cd "$(dirname "$0")"
umask 077
touch .env
chmod 600 .env
[ -z "$(tail -c1 .env)" ] || echo >> .env

for name in KAFKA_PASSWORD POSTGRES_PASSWORD GRAFANA_PASSWORD; do
    if ! grep -q "^$name=." .env; then
        # Hex needs no quoting in a URL or in Kafka's login line.
        echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >> .env
    fi
done
