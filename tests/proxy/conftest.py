import pytest
from proxy.embedder import vocabulary
from proxy.fronts import REAL_KEY, Exec, open_gate
from proxy.wire import saying


@pytest.fixture
def project(project, model):
    project.env |= {"ANTHROPIC_BASE_URL": model.origin, "OPENAI_API_KEY": REAL_KEY, "ANTHROPIC_API_KEY": REAL_KEY}
    project.env["GOOGLE_GEMINI_BASE_URL"] = model.origin
    project.env |= vocabulary(project.home)
    model.default = lambda request: saying("reply ", str(model.calls))(request)
    return project


@pytest.fixture(params=["exec", "gate"])
def front(request, project):
    with Exec(project) if request.param == "exec" else open_gate(project) as front:
        yield front


@pytest.fixture
def running(project):
    with Exec(project) as front:
        yield front
