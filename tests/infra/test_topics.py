import re

from hypothesis import given
from hypothesis import strategies as st

from sendtrail.infra.kafka.topics import topic_safe
from sendtrail.infra.text import storable

# A small alphabet and a shared long prefix, so that near misses are common.
tags = st.builds(
    str.__add__,
    st.sampled_from(["", "a" * 63, "a" * 300]),
    st.text("aA._- \0\ud800\ufffdé", min_size=1, max_size=3),
)


def name_for(tag):
    return topic_safe(storable(tag))


def as_kafka_and_disks_see_it(name):
    return name.lower().replace(".", "_")


def test_a_plain_tag_is_its_own_name():
    assert [name_for(tag) for tag in ("shop-01", "a_b", "a" * 64)] == ["shop-01", "a_b", "a" * 64]


def test_another_tag_keeps_a_readable_slug():
    assert re.fullmatch(r"acme-corp-[0-9a-f]{64}", name_for("Acme Corp"))
    assert name_for("acme\n") != "acme\n"


@given(st.sets(tags, min_size=2, max_size=30))
def test_different_tags_never_share_a_topic(different):
    # Also a tag that spells out what another one becomes.
    different |= {mimic for tag in different for mimic in (storable(tag), name_for(tag))}
    names = [name_for(tag) for tag in different]
    assert len(set(map(as_kafka_and_disks_see_it, names))) == len(different)
    assert all(re.fullmatch(r"[a-z0-9_-]{1,100}", name) for name in names)
