import pytest

from support.remotes import Runners
from support.s3_server import one_s3_server


@pytest.fixture
def over_http(project, git_server):
    return Runners(project, git_server.new_repository())


@pytest.fixture(params=["git", pytest.param("s3", marks=one_s3_server)])
def each_kind(request, project):
    if request.param == "git":
        return request.getfixturevalue("over_http")
    s3 = request.getfixturevalue("s3")
    return Runners(project, s3.new_bucket() + "/team/cache", s3.env)
