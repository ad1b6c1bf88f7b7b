spec:
  inputs:
    task:
      description: review runs for merge requests and branches, release-notes on tags, and custom runs prompt and args as given.
      options: [review, release-notes, custom]
      default: review
    package:
      description: The wheel, folder or git URL that pip installs modelcache from. Leave it empty if the image has it.
      default: ""
    model:
      description: The route, such as openai/NAME, or several in order, as in free,paid. By default the prompt's own, else $MODELCACHE_MODEL.
      default: ""
    remote:
      description: A remote cache, such as git+https://HOST/PATH.git or s3://BUCKET/PREFIX. By default $MODELCACHE_REMOTE.
      default: ""
    prompt:
      description: A prompt file or builtin:NAME. By default the task's built-in prompt.
      default: ""
    args:
      description: Further flags for modelcache run, split at spaces. No shell reads them, so write no quotes.
      default: ""
    include:
      description: Globs, split at spaces, that narrow the diff or the commits to a part of the repository.
      default: ""
    fail-on:
      description: A finding this grave or worse fails the job, and so does a file without an answer.
      options: ["", info, minor, major, critical, blocker]
      default: ""
    comment:
      description: Keep the answer in a note on the merge request. Needs GITLAB_TOKEN.
      type: boolean
      default: false
    field:
      description: The field of the reply that holds the release notes. Empty for a plain-text prompt.
      default: answer
    max-size:
      description: The size to which gc trims the cache.
      default: 50MB
    image:
      description: An image with Python 3.11 or newer and git, which the slim and alpine images lack.
      default: python:3.12
    stage:
      description: The stage of every job but the review, which is in .post and starts at once.
      default: test
    job-prefix:
      description: Jobs are named PREFIX-TASK. Change it to include the same task twice.
      regex: ^[a-z0-9][a-z0-9-]{0,30}$
      default: modelcache
---
# The hidden jobs with fixed names use no input, since every inclusion of this file shares them.
.modelcache:
  # A project's default after_script, services and hooks were written for another image.
  inherit:
    default: [interruptible, retry, tags, timeout]
  cache:
    # An upload replaces the whole archive, so jobs that can run at once must not share a key. The key names no
    # prompt file either: each entry's own key does, and reverting an edit then finds the old answers.
    - key: modelcache-$CI_JOB_NAME_SLUG-$CI_COMMIT_REF_SLUG
      fallback_keys:
        - modelcache-$CI_JOB_NAME_SLUG-$CI_DEFAULT_BRANCH_SLUG
        - modelcache-$CI_JOB_NAME_SLUG-$CI_DEFAULT_BRANCH # Older GitLab versions have no slug of it.
      paths: [.model-cache/]
      when: always # A job that fails keeps the answers it paid for.
    # It holds one installed copy. Jobs may differ in image and package, and protected ones have the signing key.
    - key: modelcache-install-$CI_JOB_NAME_SLUG-$CI_COMMIT_REF_PROTECTED
      paths: [.modelcache-install/]
      when: always
  allow_failure:
    exit_codes: [5, 6] # --max-calls or the provider's quota is used up. The next run goes on from there.
  before_script:
    - |
      # Install modelcache
      if [ -n "$MODELCACHE_INPUT_REMOTE" ]; then export MODELCACHE_REMOTE="$MODELCACHE_INPUT_REMOTE"; fi
      # A copy that came with the commit must neither run nor get into the cache. When git cannot tell, it goes too.
      if [ -e .git ] && [ -n "$(git -c "safe.directory=$PWD" ls-files ':(icase).modelcache-install' || echo unknown)" ]; then
        rm -rf .modelcache-install
      fi
      if [ -n "$MODELCACHE_INPUT_PACKAGE" ]; then
        modelcache_home=$(mktemp -d)
        # A component can ship no files, so the installer stands here. action.yml reads it from between the marks.
        python3 -I - "$modelcache_home" .modelcache-install <<'INSTALLER' || exit 2
      """Makes the command HOME/modelcache, by way of a sealed copy in the folder COPIES."""

      import base64
      import hashlib
      import hmac
      import importlib.util
      import io
      import os
      import platform
      import re
      import shlex
      import shutil
      import subprocess
      import sys
      import sysconfig
      import tempfile
      import time
      import urllib.parse
      import venv
      import zipfile
      from pathlib import Path

      if sys.hexversion < 0x030B0000:
          sys.exit(f"error: modelcache needs Python 3.11 or newer, and this is {platform.python_version()}")
      HOME, COPIES = (Path(argument).absolute() for argument in sys.argv[1:])
      SITE = Path(sysconfig.get_path("purelib", "venv", {"base": HOME / "venv"}))
      PYTHON = Path(sysconfig.get_path("scripts", "venv", {"base": HOME / "venv"}), "python")
      IMPORT_ALL = """
      import contextlib, importlib, pkgutil, modelcache.cli.main
      own = [module.name for module in pkgutil.walk_packages(modelcache.__path__, "modelcache.")]
      for name in [*own, "filelock", "jsonschema", "minijinja"]:
          with contextlib.suppress(ImportError):
              importlib.import_module(name)
      """


      def run(*command, **options):
          if subprocess.run(command, stdin=subprocess.DEVNULL, **options).returncode:
              sys.exit("error: modelcache could not be installed; check the package input")


      def git(work, *arguments):
          """What git printed, or None. pip tries after any failure, and reports it without the URL's token."""
          if shutil.which("git"):
              done = subprocess.run(["git", *arguments], cwd=work, stdin=subprocess.DEVNULL, capture_output=True)
              return None if done.returncode else done.stdout.decode(errors="replace")
          return None


      def digest(path):
          """Of a file, or of a folder without its hidden folders, such as .git and the caches."""
          if path.is_dir():
              parts = [part for part in sorted(path.iterdir()) if part.is_file() or is_source_folder(part)]
              return hashlib.sha256(ascii([(part.name, digest(part)) for part in parts]).encode()).hexdigest()
          return hashlib.sha256(path.read_bytes()).hexdigest()


      def is_source_folder(path):
          return path.is_dir() and not path.name.startswith((".", "__pycache__"))


      def read_package(text):
          """The place and the extras in PLACE[EXTRAS], NAME[EXTRAS] @ URL, URL#egg=NAME[EXTRAS] or NAME[EXTRAS]==1."""
          brackets = r"\[([\w\s,.-]*)\](?=$|[\s@&<>=!~;])"
          extras = set(re.findall(r"[\w.-]+", ",".join(re.findall(brackets, text))))
          if re.match("(s3|gs|az)://", os.environ.get("MODELCACHE_REMOTE", "").strip(), re.IGNORECASE):
              extras.add("s3")
          return re.sub(r"^[\w.-]+\s*@\s*(?=[\w+]+:)", "", re.sub(brackets, "", text).strip()), sorted(extras)


      def in_brackets(extras):
          return f"[{','.join(extras)}]" if extras else ""


      def resolve(place, work):
          """What the place holds now, and a function that gives just that as a local path. Two Nones if unknown."""
          url = urllib.parse.urlsplit(place)
          options = dict(urllib.parse.parse_qsl(url.fragment))
          if url.scheme.startswith("git+"):
              return resolve_git(url, options.get("subdirectory", ""), work)
          path = download(url, work) if url.scheme in ("file", "http", "https") else Path(place).absolute()
          if not (path and path.exists()) or options.keys() - {"egg", "sha256"}:
              return None, None
          content = digest(path)
          return (content, lambda: path) if options.get("sha256", content) == content else (None, None)


      def resolve_git(url, subdirectory, work):
          path, revision = url.path.rsplit("@", 1) if "@" in url.path else (url.path, "HEAD")
          remote, commit = f"{url.scheme.removeprefix('git+')}://{url.netloc}{path}", revision
          if not re.fullmatch("[0-9a-f]{40}", revision):
              if (listing := git(work, "ls-remote", "--", remote, revision)) is None:
                  return None, None
              ids = dict(line.split("\t")[::-1] for line in listing.splitlines())
              # As in pip, a branch wins over a tag, and a tag over the start of a commit's ID.
              names = f"refs/heads/{revision}", f"refs/tags/{revision}", revision
              commit = next((ids[name] for name in names if name in ids), revision)
          if not re.fullmatch("[0-9a-f]{7,}", commit):
              return None, None

          def check_out():
              git(work, "init")
              # By ID, since the name may have moved by now. A short ID is found only in the whole history.
              if git(work, "fetch", "--depth=1", "--", remote, commit) is None:
                  git(work, "fetch", "--", remote, "+refs/heads/*:refs/remotes/all/*", "+refs/tags/*:refs/tags/*")
              return None if git(work, "checkout", "--detach", commit) is None else work / subdirectory

          return (commit, subdirectory), check_out


      def download(url, work):
          import http.client
          import urllib.request

          path = Path(urllib.request.url2pathname(url.path))
          if url.scheme == "file":
              return path
          login, _, host = url.netloc.rpartition("@")
          request = urllib.request.Request(url._replace(netloc=host).geturl())
          if login:
              pair = urllib.parse.unquote_to_bytes(login if ":" in login else f"{login}:")
              request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(pair).decode()}")
          try:
              with urllib.request.urlopen(request, timeout=10) as reply:
                  (work / path.name).write_bytes(reply.read())
          except (OSError, ValueError, http.client.HTTPException):
              return None  # pip may have a certificate, proxy or password for it.
          return work / path.name if path.suffix == ".whl" and zipfile.is_zipfile(work / path.name) else None


      def surroundings():
          """All else that decides what pip installs. The week is in it so that fixes to dependencies arrive."""
          names = ("INDEX_URL", "EXTRA_INDEX_URL", "NO_INDEX", "FIND_LINKS", "CONSTRAINT", "CONFIG_FILE")
          settings = [os.environ.get(f"PIP_{name}", "") for name in names]
          files = ["/etc/pip.conf", "/etc/xdg/pip/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf"]
          files = map(os.path.expanduser, [*files, f"{sys.prefix}/pip.conf", *" ".join(settings).split()])
          settings += [
              Path(file).read_text("latin-1") for file in files if os.path.isfile(file) and os.access(file, os.R_OK)
          ]
          python = sys.version, sysconfig.get_config_var("EXT_SUFFIX")
          system = sysconfig.get_platform(), platform.libc_ver(), platform.mac_ver()
          # A password in an index URL may be new in every job.
          return python, system, re.sub(r"://[^/\s]*@", "://", "\n".join(settings)), time.strftime("%G-%V")


      def seal(identity, archive):
          """A copy's file name. With a signing key, no job without it can choose the code that gets to see it."""
          message = ascii(("modelcache install", identity, hashlib.sha256(archive).hexdigest())).encode()
          return hmac.new(os.fsencode(os.environ.get("MODELCACHE_SIGNING_KEY", "")), message, "sha256").hexdigest()


      def pip_install(*requirements):
          python = sys.executable
          if not importlib.util.find_spec("pip"):
              venv.create(HOME / "pip", with_pip=True)
              python = HOME / "pip" / PYTHON.relative_to(HOME / "venv")
          env = {**os.environ, "PIP_REQUIRE_VIRTUALENV": "0", "PIP_ROOT_USER_ACTION": "ignore", "PIP_USER": "0"}
          flags = "--quiet", "--disable-pip-version-check", "--no-cache-dir", "--no-compile", "--no-warn-conflicts"
          run(python, "-I", "-m", "pip", "install", *flags, "--target", SITE, "--", *requirements, env=env)


      def install_path(path, extras):
          """For a folder pip would start a second pip, for the build tools. One pip for all takes half the time."""
          import tomllib

          file = path / "pyproject.toml"
          config = tomllib.loads(file.read_text("utf-8")) if file.is_file() else {}
          project, build = config.get("project", {}), config.get("build-system", {})
          optional = project.get("optional-dependencies", {})
          needs = [*project.get("dependencies", []), *(need for extra in extras for need in optional.get(extra, []))]
          is_plain = build.get("build-backend") == "hatchling.build" and "dynamic" not in project
          # An extra that names modelcache itself must not be looked up in an index.
          if not is_plain or extras - optional.keys() or any(need.startswith(project["name"]) for need in needs):
              return pip_install(f"{path}{in_brackets(extras)}")
          pip_install(*build["requires"], *needs)
          run(PYTHON, "-I", "-B", "-c", "import sys, hatchling.build as b; b.build_wheel(sys.argv[1])", HOME, cwd=path)
          return shutil.unpack_archive(next(HOME.glob("*.whl")), SITE, "zip")


      def install_unknown(place, extras):
          if "://" in place:
              pip_install(f"modelcache{in_brackets(extras)} @ {place}")
          else:
              pip_install(re.sub(r"^[^\s<>=!~;]*", lambda name: name[0] + in_brackets(extras), place))


      def fix_times():
          """Bytecode counts only for a source file with the time that it had when it was compiled."""
          for path in SITE.rglob("*.py"):
              os.utime(path, (10**9, 10**9))


      def keep_copy(identity):
          fix_times()
          # This compiles what jobs use and no more, and shows that the copy works.
          run(PYTHON, "-I", "-c", IMPORT_ALL)
          with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as files:
              for path in SITE.rglob("*"):
                  files.write(path, path.relative_to(SITE))
          try:
              shutil.rmtree(COPIES, ignore_errors=True)
              COPIES.mkdir()
              (COPIES / ".gitignore").write_text("*\n")
              (COPIES / seal(identity, archive.getvalue())).write_bytes(archive.getvalue())
          except OSError as error:
              print(f"warning: the next job has to install modelcache again: {error}", file=sys.stderr)


      def restore_copy(identity):
          for path in COPIES.glob("*"):
              archive = path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else None
              if archive and path.name == seal(identity, archive):
                  zipfile.ZipFile(io.BytesIO(archive)).extractall(SITE)
                  fix_times()
                  return True
          return False


      def install(work):
          place, extras = read_package(os.environ["MODELCACHE_INPUT_PACKAGE"])
          content, fetch = resolve(place, work)
          identity = content, extras, surroundings()
          if content and restore_copy(identity):
              return "taken from the cache"
          if content and (path := fetch()):
              install_path(path, extras)
              keep_copy(identity)
              return "installed"
          install_unknown(place, extras)
          return "installed, but not kept: only pip could read the package"


      venv.create(HOME / "venv", symlinks=os.name != "nt")
      with tempfile.TemporaryDirectory(dir=HOME, ignore_cleanup_errors=True) as scratch:
          print(f"modelcache was {install(Path(scratch))}")
      start = shlex.join([PYTHON.as_posix(), "-P", "-c", "from modelcache.__main__ import main; main()"])
      (HOME / "modelcache").write_bytes(os.fsencode(f'#!/bin/sh\nexec {start} "$@"\n'))
      (HOME / "modelcache").chmod(0o755)
      INSTALLER
        # Only the command goes on PATH, so that steps added to the job keep the image's Python.
        export PATH="$modelcache_home:$PATH"
      elif ! command -v modelcache >/dev/null; then
        echo "error: the image has no modelcache; set the package input to where pip can install it from" >&2
        exit 2
      fi
  # Inputs arrive as variables, so that the shell never reads one as code.
  script:
    - |
      # Run modelcache
      # Here too, since a project may replace either script.
      if [ -n "$MODELCACHE_INPUT_REMOTE" ]; then export MODELCACHE_REMOTE="$MODELCACHE_INPUT_REMOTE"; fi
      case "$MODELCACHE_INPUT_TASK" in
        review) set -- --diff --each-file --codequality gl-code-quality-report.json ;;
        release-notes) set -- --commits ${MODELCACHE_INPUT_FIELD:+"--field=$MODELCACHE_INPUT_FIELD"} --output release-notes.md ;;
        *) set -- ;;
      esac
      if [ -n "$MODELCACHE_INPUT_MODEL" ]; then set -- "$@" "--model=$MODELCACHE_INPUT_MODEL"; fi
      if [ -n "$MODELCACHE_INPUT_FAIL_ON" ]; then set -- "$@" "--fail-on=$MODELCACHE_INPUT_FAIL_ON"; fi
      if [ "$MODELCACHE_INPUT_COMMENT" = comment-true ]; then set -- "$@" --comment; fi
      set -f
      for modelcache_glob in $MODELCACHE_INPUT_INCLUDE; do set -- "$@" "--include=$modelcache_glob"; done
      set -- "$@" $MODELCACHE_INPUT_ARGS
      set +f
      if [ -n "$MODELCACHE_INPUT_PROMPT" ]; then
        set -- "$@" -- "$MODELCACHE_INPUT_PROMPT"
      elif [ "$MODELCACHE_INPUT_TASK" != custom ]; then
        set -- "$@" "builtin:$MODELCACHE_INPUT_TASK"
      fi
      export MODELCACHE_DIR="${MODELCACHE_DIR:-$PWD/.model-cache}"
      case "$MODELCACHE_DIR" in "~/"*) MODELCACHE_DIR=$HOME/${MODELCACHE_DIR#"~/"} ;; esac
      # cache:paths can have no default for a variable, nor leave the project, so any other folder travels as a copy.
      modelcache_elsewhere=$(mkdir -p -- "$MODELCACHE_DIR" && cd -- "$MODELCACHE_DIR" && pwd -P) || true
      case "$modelcache_elsewhere/" in "$(pwd -P)/.model-cache/"*) modelcache_elsewhere= ;; esac
      # modelcache believes no entry that git tracks, and could not tell a copy of one.
      if [ -n "$modelcache_elsewhere" ] && [ -z "$(git -c "safe.directory=$PWD" ls-files ':(icase).model-cache/*.json')" ]; then
        cp -Rpn .model-cache/. "$modelcache_elsewhere" 2>/dev/null || true
      fi
      modelcache_status=0
      modelcache run "$@" </dev/null || modelcache_status=$?
      # Upkeep says what is wrong with it, but never decides the job.
      modelcache gc "--max-size=$MODELCACHE_INPUT_MAX_SIZE" || true
      modelcache stats --job || true
      modelcache stats --job --format openmetrics >modelcache-metrics.txt 2>/dev/null || true
      if [ -n "$modelcache_elsewhere" ]; then
        { rm -rf .model-cache && cp -Rp "$modelcache_elsewhere" .model-cache; } || true
      fi
      if [ "$modelcache_status" != 0 ]; then exit "$modelcache_status"; fi
  artifacts:
    when: always
    reports:
      metrics: modelcache-metrics.txt

.modelcache-review:
  extends: .modelcache
  # GitLab starts no pipeline for .post jobs alone, so the review only joins those that the project has anyway. A
  # merge request pipeline of its own would decide the merge, without the project's tests. A workflow here is no
  # cure: it would replace one from an earlier include, and drop the jobs that run only on branches.
  stage: .post
  needs: [] # It starts at once all the same.
  # Where a push starts both kinds of pipeline, the second review waits for the first one's answers.
  resource_group: modelcache-$CI_JOB_NAME_SLUG-$CI_COMMIT_REF_SLUG
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: never
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS
    # Opening a merge request starts no branch pipeline, so the push before it has to be reviewed.
    - if: $CI_COMMIT_BRANCH && $CI_COMMIT_REF_PROTECTED != "true"
  artifacts:
    paths: [gl-code-quality-report.json]
    reports:
      codequality: gl-code-quality-report.json

.modelcache-release-notes:
  extends: .modelcache
  needs: []
  variables:
    GIT_DEPTH: "0" # The previous tag may be any number of commits back.
  rules:
    - if: $CI_COMMIT_TAG
    # A preview. Tagging the same commit then gives the very same notes, through the fallback key.
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
      allow_failure: true
  artifacts:
    paths: [release-notes.md]

.modelcache-custom:
  extends: .modelcache

".$[[ inputs.job-prefix ]]-$[[ inputs.task ]]-stage":
  stage: $[[ inputs.stage ]]

"$[[ inputs.job-prefix ]]-$[[ inputs.task ]]":
  extends:
    - .$[[ inputs.job-prefix ]]-$[[ inputs.task ]]-stage # First, so that a task's own stage wins.
    - .modelcache-$[[ inputs.task ]]
  image: $[[ inputs.image ]]
  variables:
    MODELCACHE_INPUT_TASK: $[[ inputs.task ]]
    MODELCACHE_INPUT_PACKAGE: $[[ inputs.package ]]
    MODELCACHE_INPUT_MODEL: $[[ inputs.model ]]
    MODELCACHE_INPUT_REMOTE: $[[ inputs.remote ]]
    MODELCACHE_INPUT_PROMPT: $[[ inputs.prompt ]]
    MODELCACHE_INPUT_ARGS: $[[ inputs.args ]]
    MODELCACHE_INPUT_INCLUDE: $[[ inputs.include ]]
    MODELCACHE_INPUT_FAIL_ON: $[[ inputs.fail-on ]]
    # On its own the input would stay a boolean, which a variable cannot be.
    MODELCACHE_INPUT_COMMENT: comment-$[[ inputs.comment ]]
    MODELCACHE_INPUT_FIELD: $[[ inputs.field ]]
    MODELCACHE_INPUT_MAX_SIZE: $[[ inputs.max-size ]]

# The Code Quality widget shows only what differs from the target branch's report, and nothing without one. A review
# covers the change alone, so the right report to compare with is an empty one, which costs no call.
"$[[ inputs.job-prefix ]]-$[[ inputs.task ]]-baseline":
  image: $[[ inputs.image ]]
  stage: $[[ inputs.stage ]]
  inherit:
    default: [interruptible, retry, tags, timeout]
  needs: []
  variables:
    GIT_STRATEGY: none
    MODELCACHE_INPUT_TASK: $[[ inputs.task ]]
  rules:
    - if: $MODELCACHE_INPUT_TASK == "review" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - echo '[]' >gl-code-quality-report.json
  artifacts:
    expire_in: never
    reports:
      codequality: gl-code-quality-report.json
