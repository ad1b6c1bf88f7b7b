"""Which texts with an @ are addresses."""

import pytest

from modelcache.masking.emails import find_emails


def local_parts(text):
    return [text[start:end] for start, end, _ in find_emails(text)]


@pytest.mark.parametrize(
    ("text", "local"),
    [
        ("ops@corp.com", "ops"),
        ("Write to <first.last+ci@mail.corp.co.uk>.", "first.last+ci"),
        ("a@b.io", "a"),
        ("OPS@CORP.COM", "OPS"),
        ("12345@163.com", "12345"),
        ("ops@corp.engineering", "ops"),
        ("ops@corp.com.py", "ops"),
        ("ops@notexample.com", "ops"),
        ("josé@münchen.de", "josé"),
        ("请联系ops@corp.cn谢谢", "ops"),
        ("请联系 张伟@corp.cn", "张伟"),
        ("ईमेल: संपर्क@corp.in", "संपर्क"),
        ("o'name@corp.ie", "o'name"),
        ("b'ops@corp.com'", "ops"),
        ("@12 +ops@corp.com", "ops"),
        ("@12 -ops@corp.com", "ops"),
        ("_ops@corp.com_", "ops"),
        ('"to:\\nops@corp.com"', "ops"),
        ("\\u003cops@corp.com\\u003e", "ops"),
        ("[mail](mailto:ops@corp.com)", "ops"),
        ("https://host.test/?to=ops@corp.com", "ops"),
        ("https://host.test:8080,ops@corp.com", "ops"),
        ("https://ops@corp.com:hunter2@host.com/", "ops"),
        ("ops@corp.sh", "ops"),
        ("Write to ana@firma.md.", "ana"),
        ("ana@empresa.py", "ana"),
        ("https://host.test/?to=ops%40corp.com&x=1", "ops"),
        ("to%3Dfirst.last%2Bci%40corp.sh", "first.last%2Bci"),
        ("https://ops%40corp.com:hunter2@host.com/", "ops"),
        ("not-masked-email-1@corp.com", "not-masked-email-1"),
    ],
)
def test_only_the_local_part_is_taken(text, local):
    assert local_parts(text) == [local]
    assert local_parts(text.replace(local, "masked-email-1", 1)) == []


@pytest.mark.parametrize(
    "text",
    [
        "ops@example.com ops@mail.example.org ops@corp.test ops@corp.invalid ops@localhost",
        "git@gitlab.com:group/app.git",
        "请关注。@corp.com " + "请关注" * 8 + "@corp.com",
        "pkg@1.2.3 @scope/pkg@1.2.3-beta.rc pkg@v2.x.tgz actions/checkout@v4 image@sha256:abc",
        "deploy@v2.sh docs/notes@old.md icon%402x.png registry/%40scope%2Fpkg pkg%401.2.3 ops%40example.com",
        "icon@2x.png logo@dark.svg getty@tty1.service",
        "https://deploy@host.com/ ssh://deploy:hunter2@host.com ssh://deploy@host.com:22/a https://u:[secret:password#1]@host.com",
        "@app.route('/')\n@12 +@pytest.fixture\n@13 -@functools.cache",
        "a@b.T x@self.weight q@keys.transpose(1, 2) a@b.dot rows@model.coef_",
        "{{ user }}@corp.com ops@{{ domain }} $USER@corp.com %s@corp.com",
    ],
)
def test_other_uses_of_the_sign_stay(text):
    assert local_parts(text) == []


def test_every_address_in_a_list_is_found():
    assert local_parts("ops@corp.com,dev@corp.org;qa@corp.net") == ["ops", "dev", "qa"]
