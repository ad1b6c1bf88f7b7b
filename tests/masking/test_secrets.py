"""What counts as a secret, and what must be left alone."""

import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from modelcache.masking.secrets import SecretScanner, is_secret_variable, is_sure
from support.fake_secrets import key_lines, noise, tokens

STRONG = noise(24)
SURROUNDINGS = ["{}", "use {}.", '"{}"', "line\\n{}\\nline", "@12 +{}", "@3 -{}", "[secret:{}#1]", "a%3D{}&b", "é{}語"]


def found(text, env=None):
    return {text[start:end] for start, end, _ in SecretScanner(env or {}).find(text)}


def masked(text, env=None):
    pieces, position = [], 0
    for start, end, kind in sorted(SecretScanner(env or {}).find(text)):
        if start >= position:
            pieces += [text[position:start], f"[secret:{kind}#1]"]
        position = max(position, end)
    return "".join(pieces) + text[position:]


@pytest.mark.parametrize(("kind", "token"), tokens(), ids=[kind for kind, _ in tokens()])
def test_a_token_is_found_exactly_wherever_it_stands(kind, token):
    for surrounding in SURROUNDINGS:
        text = surrounding.format(token)
        start = text.index(token)
        assert (start, start + len(token), kind) in SecretScanner({}).find(text), text
        assert not found(masked(text)), text


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("password=%s", "hunter2"),
        ("@12 +password: %s", "hunter2"),
        ("@12 -  db_password: '%s' # old", "swordfish"),
        ("export DB_PASSWORD=%s", "swordfish"),
        ("PGPASSWORD=%s psql", "p@ss&w0rd,x!"),
        ("SECRET_KEY=%s", "k(3v!x^9q$w)2m=z8&r#t5(b_n+7y%c1@e"),
        ("DB_PASS=%s", "Tr0ub4dor&3"),
        ('PASSPHRASE = "%s"', "correct horse battery staple"),
        ('password = "%s"', "Tr0ub4dor &3 Horse!"),
        ('password = "%s"', "swordfish"),
        ('password = "%s"', "contraseña9"),
        ('password = "%s"', 'ab\\"cd9xyz'),
        ('password = "%s"', "MySecretPass2024"),
        ('password = "%s"', "$ecr3t-Pa$$"),
        ('password: str = "%s"', "hunter2"),
        ('if password == "%s":', "hunter2"),
        ('{"user": "app", "password": "%s"}', "s3cr3t!"),
        ('"{\\"password\\": \\"%s\\"}"', "s3cr3t!"),
        ('"a\\npassword=%s\\nb"', "hunter2"),
        ("config['clientSecret'] = '%s'", STRONG),
        (":api_key => '%s',", STRONG),
        ('apiToken := "%s"', STRONG),
        ("SECRET_KEY_BASE: %s", noise(64, "0123456789abcdef")),
        ("aws_secret_access_key = %s", "/" + noise(19) + "/+" + noise(18)),
        ("//registry.test/:_authToken=%s", "0f8fad5b-d9cb-469f-a165-70867728950e"),
        ("Server=db;Password=%s;Encrypt=true", "hunter2"),
        ("https://host.test/?page=2&access_token=%s&x=1", STRONG),
        ("login(user, password=%s)", STRONG),
        ("options = {password: %s}", "hunter2"),
        ("auth: {token: %s}", STRONG),
        ("docker login --password %s host", "hunter2"),
        ("<password>%s</password>", "hunter2"),
        ('curl -H "Authorization: Bearer %s" host', STRONG),
        ("PRIVATE-TOKEN: %s", STRONG),
        ("curl -u deploy:%s host", "hunter2"),
        ("postgres://app:%s@db:5432/app", "swordfish"),
        ("redis://:%s@cache", "p@ss:w0rd"),
        ("amqp://app:%s@queue/", "k8/Zq+x1Lw=="),
        ("https://%s@host.test/repo.git", noise(40, "0123456789abcdef")),
        ('password: Optional[str] = "%s"', "hunter2"),
        ('password: Annotated[str, Doc] | None = "%s"', "hunter2"),
        ('const PASSWORD: &\'static str = "%s";', "hunter2"),
        ('var password string = "%s"', "hunter2"),
        ('char password[] = "%s";', "hunter2"),
        ('char password[32]="%s";', "hunter2"),
        ('#define WIFI_PASSWORD "%s"', "hunter2"),
        ('password = """%s"""', "hunter2"),
        ('password = f"%s"', "hunter2"),
        ('Password = @"%s";', "hunter2"),
        ("const password = `%s`;", "hunter2"),
        ("# don't share: password='%s'", "hunter2"),
        ('password = "%s"', "+" + STRONG),
        ('"token: %s", "x"', STRONG + "="),
        ("ENV DB_PASSWORD %s", "swordfish"),
        ("define( 'DB_PASSWORD', '%s' );", "swordfish"),
        ('os.getenv("API_KEY", "%s")', STRONG),
        ("PASSWORD_ADMIN=%s", "swordfish"),
        ("PASSWORD_GRAFANA=%s", "Summer2024"),
        ("API_KEY_PROD_APAC: %s", STRONG),
        ("export GH_PAT=%s", STRONG),
        ("DB_PW=%s", "hunter2"),
        ("https://me@corp.com:%s@host/", "swordfish"),
        ("https://me@corp.com:%s@host/", "a/" + STRONG),
        ("https://gitlab-ci-token:%s@host/team2/app", STRONG),
        *(("https://app:%s@host/", f"hun{symbols}ter2") for symbols in ("#", "?", "/b!", "'", "<>", "@", ":/")),
        *(("postgres://app:%s@db/app", word) for word in ("p@ss/w0rd", "p@/ssw0rd", "a/b@c/d9xyz", "Zq@8x@v2/Lm9w/")),
        *(("redis://:%s@cache", word) for word in ("k8@Zq.x1/Lw9", "P@$$w0rd/2024", "12/" + STRONG, "/" + STRONG)),
        ("git+https://ci:%s@gitlab/team/app.git@main", STRONG),
        ("git+https://ci:%s@$CI_SERVER_FQDN/team/app@main", STRONG),
        ("https://ci:%s@registry/@scope/pkg", STRONG),
        ("https://ci:%s@api.corp.com/users/ops@corp.com", STRONG),
        ("postgres://app:%s@db/app?owner=ops@corp.com", STRONG),
        ("docker://ci:%s@registry/app@sha256:0f8fad5b", STRONG),
        ("https://hooks.slack" + ".com/services/%s", f"T0AAAAAAA/B0BBBBBBB/{STRONG}"),
    ],
)
def test_a_value_is_given_away_by_where_it_stands(template, value):
    text = template.replace("%s", value)
    assert found(text) == {value}
    assert not found(masked(text))


@pytest.mark.parametrize(
    "text",
    [
        "token = get_token()",
        "password = os.environ['DB_PASSWORD']",
        "password = self.settings.db_password2",
        "password: Optional[str] = None",
        "password: SecretStr",
        "def sign(private_key: Ed25519PrivateKey, auth=SigV4Auth(region)): return {'token': v2_session_token}",
        "$password = decode($row[0]); password = '%(password)s'",
        "connect(password=password, token=token2)",
        "secret = base64.b64decode(blob)",
        "token = oauth2_access_token",
        "password = sha256_digest",
        "max_tokens=4096, token_type='Bearer', tokenizer='cl100k_base'",
        'token = "IDENTIFIER"',
        "POSTGRES_PASSWORD: postgres",
        "postgres://postgres:postgres@db/app https://user:pass@host http://host:8080/a@b",
        "git+https://ci:$TOKEN@gitlab/team/app@v1.2 http://host:8080/npm/@scope/pkg@1.2.3 https://u:[MASKED]@h/a@b",
        "http://localhost:5173/@vite/client http://localhost:5173/node_modules/.pnpm/vue@3.4.21/dist/a@b/c.js",
        'api_key = "your-api-key-here"',
        'password = "********"',
        '"password": "Enter your password"',
        '"password": "Passwort"',
        "Password: must have 12 characters",
        "password={{ db_password }} token: '{{ vault.token1 }}' secret={% if a %}b{% endif %}",
        "{{ login(password=form_field1) }} {% set password = user.pw1|trim %}",
        "password=${DB_PASSWORD} PASSWORD=$DB_PASSWORD2 token=$(cat token1.txt) PASSWORD=%PASS1%",
        "https://gitlab-ci-token:${CI_JOB_TOKEN}@host https://u:{{ pw }}@host https://u:[MASKED]@host",
        'url = f"https://{user}:{password}@host"',
        "password=[secret:password#1] https://u:[secret:password#1]@host token=[volatile:uuid#2]",
        "https://[secret:github-token#1]@host curl -u [secret:github-token#1]: host",
        "PASSWORD=masked-email-1@corp.com",
        "PASSWORD_FILE=/run/secrets/db1 PWD=/builds/app2 private_key: ./keys/deploy1.pem",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        f'"integrity": "sha512-{noise(86)}=="',
        f'"node_modules/js-token": "1.2.3-beta.4", cache_key = "{noise(40, "0123456789abcdef")}"',
        "a task-queue-with-a-very-long-name and sk-learn-contrib-imbalanced-learn",
        "npm_config_registry_of_the_company hf_hub_download_with_retries",
        "arn:aws:secretsmanager:*:*:secret:app-db1-*",
        "--- PASS: TestLogin2FA (0.01s)",
        "docker run -u 1000:1000 curl host",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert found(text) == set()


def test_a_password_is_masked_where_it_is_repeated_but_a_weak_one_is_not():
    assert STRONG not in masked(f"password={STRONG}\nlogin failed for {STRONG}")
    assert masked('password="swordfish" for the swordfish app').endswith("the swordfish app")


def test_a_shape_a_variable_or_a_generated_value_is_sure_and_a_word_is_not():
    text = f'{tokens()[0][1]} deploy-bot-2024 api_key="{STRONG}" password="swordfish"'
    spans = SecretScanner({"DB_PASSWORD": "deploy-bot-2024"}).find(text)
    assert [is_sure(kind, text[start:end]) for start, end, kind in sorted(spans)] == [True, True, True, False]


def hunk(form, lines):
    return "\n".join(f"@{number}  {form.format(line)}" for number, line in enumerate(lines, 8))


KEY = key_lines()
LAYOUTS = {
    "plain": "\n".join,
    "crlf": "\r\n".join,
    "json": lambda lines: json.dumps("\n".join(lines)),
    "added": lambda lines: "\n".join(f"@{number} +{line}" for number, line in enumerate(lines, 8)),
    "removed": lambda lines: "\n".join(f"@{number} -    {line}" for number, line in enumerate(lines, 8)),
    "source": lambda lines: " +\n".join(f'    "{line}\\n"' for line in lines),
    "crlf hunk": lambda lines: hunk("{}\r", lines),
    "source hunk": lambda lines: hunk('    "{}\\n" +', lines),
    "comment hunk": lambda lines: hunk("# {}", lines),
    "log": lambda lines: "\n".join(f"web_1  | {line}" for line in lines),
    "echoed": " ".join,
}
PARTS = {
    "whole": KEY,
    "encrypted": [KEY[0], "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC," + "A1" * 16, "", *KEY[1:]],
    "no end": KEY[:4],
    "only the end line missing": KEY[:-1],
    "no beginning": KEY[-4:],
    "last line": KEY[-2:],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("part", PARTS)
def test_a_private_key_is_masked_and_its_neighbours_are_not(layout, part):
    result = masked(f"before = 1\n{LAYOUTS[layout](PARTS[part])}\nafter = 2\n")
    assert not [line for line in KEY[1:-1] if line[1:12] in result]
    assert result.startswith("before = 1\n")
    assert result.endswith("\nafter = 2\n")
    assert not found(result)


def test_a_shortened_key_is_masked():
    assert masked("\n".join([KEY[0], KEY[1][:16], KEY[-1]])) == "[secret:private-key#1]"


def test_a_hunk_from_the_middle_of_a_key_is_masked_and_keeps_its_first_label():
    assert masked(LAYOUTS["removed"](KEY[5:11])) == "@8 -    [secret:private-key#1]"


@pytest.mark.parametrize("form", ["{}", "{}\r", '    "{}\\n"', "'{}\\r\\n' .\r", '"{}",', "# {}", "// {}", " * {}"])
def test_any_hunk_of_a_key_is_masked_however_its_file_is_written(form):
    key = key_lines(size=1164)  # Its last line is 16 characters.
    for first in range(len(key) - 3):
        lines = key[first : first + 4]
        as_git_prints = "\n".join(["diff", "@@ -5,4 +5,4 @@", *(f" {form.format(line)}" for line in lines)])
        for text in (hunk(form, lines), as_git_prints):
            assert not [line for line in key[1:-1] if line[2:14] in masked(text)], text
    assert not found(hunk(form, key_lines("CERTIFICATE", size=1164)))


@pytest.mark.parametrize("context", ["-U0", "-U1"])
def test_a_patch_with_little_context_sends_no_line_of_a_key(project, model, context):
    project.git("init")
    project.write("deploy.pem", "\n".join(KEY) + "\n")
    project.git("add", ".")
    project.git("commit", "-m", "Add a key")
    project.write("deploy.pem", "\n".join([*KEY[:6], *KEY[7:14], KEY[14][::-1], *KEY[15:]]) + "\n")
    patch = project.write("change.patch", project.git("diff", context) + "\n")
    for flag, folder in (("--diff-file", "."), ("--diff-file", project.home), ("--input", ".")):
        project.run("--prompt", "Review {{ input }}", flag, project.path / patch, "--refresh", cwd=folder)
        sent = model.requests[-1].prompt
        assert "[secret:" in sent and not [line for line in [*KEY[1:-1], KEY[14][::-1]] if line[2:14] in sent]


def test_one_line_of_a_key_is_masked_but_a_checksum_is_not():
    for form in ("{}", "{}\r", '    "{}\\n" +', "# {}"):
        for line in KEY[1:-2]:
            assert line[2:14] not in masked(f"@7 modified: a\n{hunk(form, [line])}")
    assert not found("@1 modified: a\n" + hunk("{}", [f'integrity="sha384-{noise(64)}"', "x", noise(64, "0123abcd")]))


def test_no_password_is_sent_however_many_there_are_or_however_a_url_holds_it(project, model):
    passwords = [noise(14, seed=seed) + "!" for seed in range(300)] + ["p@ssw/0rd-Zq8"]
    lines = [f"postgres://app:{word}@db/app" for word in passwords] + [f"refused {word}" for word in passwords]
    project.run("--prompt", "{{ input }}", "--input", project.write("in.txt", "\n".join(lines)))
    sent = model.requests[0].prompt
    assert not [word for word in passwords if word[-6:] in sent] and sent.count("@db/app") == len(passwords)


def test_a_certificate_in_the_next_hunk_does_not_vouch_for_a_key():
    certificate = key_lines("CERTIFICATE", seed=1)
    result = masked(f"{hunk('{}', KEY[5:9])}\n...\n{hunk('{}', certificate[-4:])}")
    assert result == f"@8  [secret:private-key#1]\n...\n{hunk('{}', certificate[-4:])}"


def test_code_about_keys_and_certificates_stay():
    code = f'if text.startswith("{KEY[0]}"):\n    return parse(text)\nFOOTER = "{KEY[-1]}"\n'
    assert not found(code)
    assert not found(f"{KEY[0]}\n{{{{ key_body }}}}\n{KEY[-1]}")
    certificate = key_lines("CERTIFICATE", seed=1)
    assert masked("\n".join(KEY + certificate)) == "\n".join(["[secret:private-key#1]", *certificate])
    assert not found(LAYOUTS["added"](certificate))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, STRONG) for name in ("CI_JOB_TOKEN", "GATE_TOKEN", "OPENAI_API_KEY", "STRIPE_KEY", "apiKey")),
        *((name, STRONG) for name in ("TOKEN_FOR_DEPLOYS", "API_KEY_PROD_EU", "API_KEY_APAC", "GH_PAT", "RELEASE_PAT")),
        ("DB_PASSWORD", "hunter2hunter2"),
        ("DB_PASSWORD", "correct-horse-battery-staple"),
        ("DB_PASSWORD", 'Xk/9 "q\\z@1'),
        ("AWS_SECRET_ACCESS_KEY", "/" + noise(39)),
        ("CHAT_WEBHOOK_URL", "https://chat.test/hooks/" + STRONG),
    ],
)
def test_a_secret_variables_value_is_masked_anywhere(name, value):
    assert is_secret_variable(name, value)
    assert found(f"saw x{value}x", {name: value + "\n"}) == {value}
    assert masked(json.dumps([value]), {name: value}) == '["[secret:variable#1]"]'


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("OPENAI_API_KEY", value) for value in ("test", "ollama", "lm-studio", "sk-no-key-required", "test-key-123")),
        *(("POSTGRES_PASSWORD", value) for value in ("postgres", "mysecretpassword", "password123", "shop_test")),
        ("USE_TOKEN", "disabled"),
        ("PWD", "/builds/Group1/x9Y8z7"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/runner/gcp-1.json"),
        ("TOKEN_URL", "https://login.test/oauth2/token"),
        ("CI_COMMIT_AUTHOR", "bot2 <bot2@example.com>"),
        ("CI_COMMIT_SHA", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        *((name, STRONG) for name in ("CACHE_KEY", "CACHE_KEY_LINUX", "API_KEY_ID_EU", "PASSWORD_FILE", "GO_PATH")),
        ("key", "PROJ-12345"),
    ],
)
def test_other_variables_change_nothing(name, value):
    assert not is_secret_variable(name, value)
    assert not found(f"saw {value} here", {name: value})


def test_the_password_inside_a_url_variable_is_known_in_both_spellings():
    env = {"DATABASE_URL": f"postgres://app:{STRONG}@db/app", "API_TOKEN": "a8/Kq+2Zx=9"}
    assert found(f"tried {STRONG} and a8%2FKq%2B2Zx%3D9", env) == {STRONG, "a8%2FKq%2B2Zx%3D9"}


@pytest.mark.parametrize(("written", "meant"), [("%21%2f", "!/"), ("/#", "/#"), ("@", "@"), ("@a/", "@a/")])
def test_the_password_inside_a_url_variable_is_known_as_it_is_meant(written, meant):
    env = {"DATABASE_URL": f"postgres://app:{STRONG}{written}x@db/app"}
    assert found(f"tried {STRONG}{meant}x and {STRONG}{written}x", env) == {f"{STRONG}{meant}x", f"{STRONG}{written}x"}


def test_a_key_in_the_text_is_named_alike_whether_or_not_the_job_has_it():
    for _, token in tokens():
        assert masked(f"use {token}", {"OPENAI_API_KEY": token}) == masked(f"use {token}")


FILLER = st.text(max_size=30).filter(lambda text: "\0" not in text)
FRAGMENTS = [
    "password",
    "TOKEN",
    "=",
    ": ",
    '"',
    "\\n",
    "\n",
    " ",
    "://",
    "@",
    "u:",
    "(",
    "İ",
    "\ud800",
    STRONG,
    *KEY[:2],
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3)).map("".join), st.sampled_from(tokens()))
def test_no_text_before_a_token_hides_it(before, kind_and_token):
    text = f"{before} {kind_and_token[1]}"
    assert all(0 <= start < end <= len(text) for start, end, _ in SecretScanner({}).find(text))
    assert kind_and_token[1] in found(text)


def test_ordinary_text_compiles_no_regex():
    program = (
        "from modelcache.masking import emails, secrets, span\n"
        "text = '@1 +@cache\\n@2 +def a_function_with_a_long_name(key): pass  # The token, see https://host/page'\n"
        "secrets.SecretScanner({'CI_JOB_TOKEN': 'a1B2c3D4e5'}).find(text), emails.find_emails(text)\n"
        "print(span.compiled.cache_info().currsize)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "0"


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture], phases=[Phase.generate])
@given(st.integers(), st.sampled_from(SURROUNDINGS), FILLER, st.sampled_from(list(LAYOUTS)))
def test_no_planted_secret_gets_out(project, model, seed, surrounding, filler, layout):
    own, assigned, in_url, in_variable, in_template = (noise(length, seed=seed) for length in range(24, 29))
    shaped, key = [token for _, token in tokens(seed)], key_lines(seed=seed)
    lines = [surrounding.format(secret) for secret in [*shaped, own]]
    lines += [f'password = "{assigned}"', f"https://app:{in_url}@host.test/", LAYOUTS[layout](key)]
    project.write("input.txt", f"\n{filler}\n".join(lines))
    project.write("ask.json", {"prompt": f"{seed} api_key='{in_template}' {{{{ db_password }}}}\n{{{{ input }}}}"})
    arguments = ("ask.json", "--input", "input.txt", "--var", f"db_password={in_variable}")
    # The first reply breaks the contract, so that a repair request is sent. The second quotes all that it was sent.
    model.script("not JSON", lambda request: {"answer": request.prompt})

    runs = [
        project.run(*arguments, *options, env={"CI_JOB_TOKEN": own})
        for options in (["--refresh"], ["--explain-key", "--json"])
    ]

    assert "[secret:gitlab-token#1]" in runs[0].stdout
    assert project.entries()
    outlets = [request.raw.decode() for request in model.requests] + [run.stdout + run.stderr for run in runs]
    outlets += [path.read_text(errors="replace") for path in project.cache.rglob("*") if path.is_file()]
    everything = "\n".join(outlets)
    for secret in [*shaped, own, assigned, in_url, in_variable, in_template, *key[1:-1]]:
        assert secret[-12:] not in everything


def test_a_diff_is_sent_without_its_secrets_and_with_its_ordinary_words(project, model):
    project.git("init")
    project.write("deploy.pem", "\n".join(KEY) + "\n")
    project.git("add", ".")
    project.git("commit", "-m", "Add a key")
    project.write("deploy.pem", "\n".join([*KEY[:12], "A" + KEY[12][:-1], *KEY[13:]]) + "\n")
    project.write("ci.yml", f"image: postgres\npassword: {STRONG}\n")
    project.git("add", ".")
    project.git("commit", "-m", "Change the middle of the key")
    project.run("--prompt", "Review {{ diff }}", "--diff", "--base", "HEAD~", env={"POSTGRES_PASSWORD": "postgres"})
    sent = model.requests[0].prompt
    assert "+image: postgres" in sent
    assert "+password: [secret:password#1]" in sent
    assert not [line for line in KEY[1:-1] if line[1:20] in sent]


def test_a_translation_gets_its_secrets_and_addresses_back(project, model):
    document = f"Mail ops@corp.com and set TOKEN={tokens()[0][1]} first."
    model.script(lambda request: request.prompt.replace("first", "zuerst"))
    result = project.run("builtin:translate", "--var", "lang=German", "--input", project.write("a.md", document))
    assert result.stdout.strip() == document.replace("first", "zuerst")
    assert "German" in model.requests[0].system
    assert (
        model.requests[0].prompt.strip() == "Mail masked-email-1@corp.com and set TOKEN=[secret:gitlab-token#1] first."
    )


def test_a_weak_api_key_being_set_does_not_change_the_key(project, model):
    ask = ("--prompt", "Is ollama or lm-studio faster?", "--json")
    hits = [project.run(*ask, env={"OPENAI_API_KEY": key}).json["hit"] for key in ("ollama", "lm-studio", None)]
    assert hits == [False, True, True]
