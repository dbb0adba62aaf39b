# Stands in for the image's own start, which cannot make a SCRAM account as it formats the volume.
set -euo pipefail

config=/etc/sendtrail/server.properties
java=(java -cp '/opt/kafka/libs/*' -Dlog4j2.configurationFile=/etc/log4j2.properties)

# Broker and controller are one process, so nobody else has to know this one.
CONTROLLER_PASSWORD=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
export CONTROLLER_PASSWORD

if [[ ! -e /var/lib/kafka/data/meta.properties ]]; then
    cluster=$("${java[@]}" kafka.tools.StorageTool random-uuid)
    # Through a file, since any user of the host can read a process's arguments.
    account=$(mktemp)
    echo "--add-scram=SCRAM-SHA-512=[name=sendtrail,password=$KAFKA_PASSWORD]" > "$account"
    # Its report holds the account's keys.
    "${java[@]}" kafka.tools.StorageTool format "--cluster-id=$cluster" -c "$config" "@$account" \
        > /dev/null
    rm "$account"
fi

exec "${java[@]}" -Xms256m -Xmx1g -XX:+ExitOnOutOfMemoryError kafka.Kafka "$config"
