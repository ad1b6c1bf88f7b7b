"""Made-up secrets, put together at run time so that no scanner finds one in the repository."""

import base64
import random
import string
import textwrap

ALPHANUMERIC = string.ascii_letters + string.digits


def noise(length, alphabet=ALPHANUMERIC, seed=0):
    return "".join(random.Random(f"{seed} {length}").choices(alphabet, k=length))


def tokens(seed=0):
    """Pairs of a kind and a token of that kind."""

    def body(length, alphabet=ALPHANUMERIC):
        return noise(length, alphabet, seed)

    return [
        ("gitlab-token", "glpat" + "-" + body(20)),
        ("gitlab-token", "glpat" + f"-{body(43)}.01.{body(9, '0123456789abcdefxyz')}"),
        ("gitlab-token", "glrt" + "-t1_" + body(21)),
        ("gitlab-token", "glcbt" + f"-eyJ{body(30)}.eyJ{body(80)}.{body(86)}"),
        ("github-token", "ghp" + "_" + body(36)),
        ("github-token", "github" + f"_pat_{body(22)}_{body(59)}"),
        ("aws-key", "AK" + "IA" + body(16, string.ascii_uppercase + "234567")),
        ("google-key", "AI" + "za" + body(35)),
        ("google-token", "ya29" + "." + body(90)),
        ("slack-token", "xox" + f"b-{body(12, string.digits)}-{body(13, string.digits)}-{body(24)}"),
        ("npm-token", "npm" + "_" + body(36)),
        ("pypi-token", "pypi" + "-AgEIcHlwaS5vcmc" + body(70)),
        ("openai-key", "sk" + "-" + body(48)),
        ("openai-key", "sk" + f"-proj-{body(30)}_{body(44)}"),
        ("anthropic-key", "sk" + "-ant-api03-" + body(95)),
        ("openrouter-key", "sk" + "-or-v1-" + body(64, "0123456789abcdef")),
        ("groq-key", "gsk" + "_" + body(52)),
        ("huggingface-token", "hf" + "_" + body(34, string.ascii_letters)),
        ("stripe-key", "sk" + "_live_" + body(24)),
        ("jwt", "ey" + f"J{body(33)}.eyJ{body(60)}.{body(43)}"),
    ]


def key_lines(label="RSA PRIVATE" + " KEY", seed=0, size=1190):
    """A PEM block's lines. The last line of its body is a short one."""
    body = base64.b64encode(random.Random(seed).randbytes(size)).decode()
    return [f"-----BEGIN {label}-----", *textwrap.wrap(body, 64), f"-----END {label}-----"]
