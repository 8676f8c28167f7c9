import pytest
from pulumi_slipway.errors import SlipwayError
from pulumi_slipway.workspace.files import read_yaml, salt_of
from pulumi_slipway.workspace.proxy import exemption

CHAIN = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} {'[' * 25}*a{n}{']' * 25}\n" for n in range(100))
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        pytest.param("a: " + "[" * 900 + "]" * 900, "line 2: nested more than", id="deep"),
        pytest.param(CHAIN, "nested more than", id="deep by aliases"),
        pytest.param(BOMB, "values, with aliases expanded", id="wide by aliases"),
        pytest.param("a: &a [*a]", "has no anchor before it", id="a cycle"),
        pytest.param("? [a]\n: b", "not valid YAML", id="a list as a key"),
        pytest.param("password: hunter2: x", "line 2: is not valid YAML", id="bad syntax"),
    ],
)
def test_a_bad_file_is_named_and_still_gives_its_salt(tmp_path, text, why):
    file = tmp_path / "Pulumi.prod.yaml"
    file.write_text(f"encryptionsalt: v1:a+b/c=:v1:d\n{text}")
    with pytest.raises(SlipwayError, match=why) as raised:
        read_yaml(file)
    assert "hunter2" not in str(raised.value)
    assert salt_of(file) == "v1:a+b/c=:v1:d"


def test_aliases_are_read(tmp_path):
    (tmp_path / "file").write_text("a: &a {b: [1]}\nc: [*a, *a]")
    assert read_yaml(tmp_path / "file")["c"] == [{"b": ["1"]}] * 2


@pytest.mark.parametrize(
    ("shell", "exempt"),
    [
        ({"no_proxy": "a"}, None),
        ({"http_proxy": "p"}, "127.0.0.1"),
        ({"https_proxy": "p", "no_proxy": "a,b"}, "a,b,127.0.0.1"),
        ({"grpc_proxy": "p", "no_proxy": "a", "no_grpc_proxy": "c"}, "c,127.0.0.1"),
        ({"https_proxy": "p", "no_grpc_proxy": "127.0.0.1,c"}, "127.0.0.1,c"),
    ],
)
def test_the_engine_joins_what_the_operator_exempts_from_a_proxy(shell, exempt):
    assert exemption(shell).get("no_grpc_proxy") == exempt
