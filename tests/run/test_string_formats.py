"""A schema's `format`."""

import pytest

from modelcache.base.contract import check_value
from modelcache.base.errors import ContractError
from modelcache.base.formats import FORMATS

# Beside each format's own example: good values, and bad ones.
VALUES = {
    "date": (["2028-02-29"], ["2027-02-29", "20270102", "2027-1-2", "2027-01-02\n", "٢٠٢٧-01-02"]),
    "time": (["23:59:60.5+05:30"], ["09:30:00", "24:00:00Z", "9:30"]),
    "date-time": (["2027-01-02t09:30:00.123-08:00"], ["2027-01-02", "2027-01-02T09:30:00", "2027-13-02T09:30:00Z"]),
    "iso-time": (["09:30", "09:30:00Z", "09:30:00+0530"], ["24:00:00", "9:30", "noon"]),
    "iso-date-time": (["2027-01-02", "2027-01-02 09:30", "2027-01-02T09:30:00Z"], ["2027-02-30T09:30:00", "tomorrow"]),
    "duration": (["P2W", "PT0.5S", "P1Y2M"], ["P", "PT", "P1DT", "90s", "P1H"]),
    "email": (["o'neil+ci@corp.com", "jörg@büro.de"], ["ops", "@corp.com", "Ops <ops@corp.com>", "a@b..c", "a@b@c"]),
    "hostname": (["db", "a-1.example."], ["-a.example", "a b", "https://example.com", "a" * 64, "a." * 130]),
    "ipv4": (["0.0.0.0"], ["256.1.1.1", "1.2.3", "10.0.0.0/8"]),
    "ipv6": (["::"], ["192.0.2.1", ":::"]),
    "uri": (["urn:isbn:1", "mailto:a@example.com"], ["example.com", "/page", "https://example.com/a b"]),
    "uuid": (["0F8FAD5B-D9CB-469F-A165-70867728950E"], ["0f8fad5bd9cb469fa16570867728950e", "none"]),
}


def prompt(**formats):
    fields = {name: {"type": "string", "format": form} for name, form in formats.items()}
    return {"prompt": "{{ input }}", "schema": {"type": "object", "properties": fields}, "volatile_patterns": ["uuid"]}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_takes_its_own_strings_and_any_other_type(name):
    good, bad = VALUES[name]
    for value in (FORMATS[name][1], *good, None, 5):
        check_value(value, {"format": name})
    for value in bad:
        with pytest.raises(ContractError, match=f"is not a '{name}'"):
            check_value(value, {"format": name})


def test_a_reply_in_the_wrong_format_is_repaired_or_refused(project, model):
    ask = (project.write("p.json", prompt(due="date", tone="unheard-of")), "--var", "input=When?")
    model.script({"due": "next Friday"}, {"due": "2027-02-30"})
    assert "at due: '2027-02-30' is not a 'date'" in project.run(*ask, exits=4).stderr
    assert "written like 2030-01-31" in model.requests[1].raw.decode() and not project.entries()
    model.script({"due": "next Friday"}, {"due": "2027-01-08", "tone": "any"})
    assert project.run(*ask).json["due"] == "2027-01-08"


def test_a_masked_value_is_judged_as_it_is_printed(project, model):
    model.default = {"id": "[volatile:uuid#1]", "to": "masked-email-1@corp.com"}
    path = project.write("p.json", prompt(id="uuid", to="email"))
    for digit in "12":
        ticket = f"{digit}f8fad5b-d9cb-469f-a165-70867728950e"
        assert project.run(path, "--var", f"input={ticket} of ops@corp.com").json == {
            "id": ticket,
            "to": "ops@corp.com",
        }
    assert model.calls == 1
