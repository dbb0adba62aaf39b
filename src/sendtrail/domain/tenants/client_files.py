"""A reader's Kafka settings, as the files that clients take."""

from collections.abc import Mapping

_LOGIN = ("sasl.username", "sasl.password")


def properties_file(heading: str, kafka: Mapping[str, str]) -> str:
    """Return a file that kcat and other librdkafka clients take as it is."""
    lines = [f"# {heading}", *_lines(kafka)]
    if "sasl.password" in kafka:
        lines += [
            "# The password is shown only this once. librdkafka must be 2.6.1 or later.",
            "# Kafka's Java client also needs:",
            f"#sasl.jaas.config={_jaas_config(kafka)}",
        ]
    return "\n".join(lines)


def java_properties_file(kafka: Mapping[str, str]) -> str:
    settings = {name: value for name, value in kafka.items() if name not in _LOGIN}
    if "sasl.password" in kafka:
        settings["sasl.jaas.config"] = _jaas_config(kafka)
    return "\n".join(_lines(settings))


def _lines(settings: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in settings.items()]


def _jaas_config(kafka: Mapping[str, str]) -> str:
    return (
        "org.apache.kafka.common.security.scram.ScramLoginModule required "
        f'username="{kafka["sasl.username"]}" password="{kafka["sasl.password"]}";'
    )
