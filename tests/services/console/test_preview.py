import json


def test_the_preview_has_the_bound_of_a_send(scene):
    visitor = scene.visitor()
    fields = {"id": "slow", "trigger_key": "slow", "from": "{{ name }} <a@acme.example>"}
    fields |= {"subject_0": "Hi", "text_0": "{{ a | replace('x', a) }}"}
    page = visitor.submit("/journey", **fields, sample=json.dumps({"a": "x" * 50_000})).text
    assert "MiB of memory" in page
    assert ">xxxx</pre>" in visitor.submit("/journey", **fields, sample='{"a": "xx"}').text
