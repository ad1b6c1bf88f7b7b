name: modelcache
description: Run a prompt through a cache that lasts from run to run, and show the answer in the job summary.

inputs:
  task:
    description: review reads the pull request's diff, release-notes the commits since the previous release, and custom runs prompt and args as given.
    default: review
  model:
    description: The route, such as openai/NAME. By default the prompt's own, else MODELCACHE_MODEL.
    default: ""
  remote:
    description: A remote cache, such as git+https://HOST/PATH.git or s3://BUCKET/PREFIX. By default MODELCACHE_REMOTE.
    default: ""
  prompt:
    description: A prompt file or builtin:NAME. By default the task's built-in prompt.
    default: ""
  args:
    description: Further flags for modelcache run, split at white space. No shell reads them, so write no quotes.
    default: ""
  include:
    description: Globs, split at white space, that narrow the diff or the commits to a part of the repository.
    default: ""
  fail-on:
    description: info, minor, major, critical or blocker. A finding this grave or worse fails the step, and so does a file without an answer.
    default: ""
  sarif:
    description: A file to write the findings to as SARIF, for code scanning or reviewdog.
    default: ""
  field:
    description: The field of the reply that holds the release notes. Empty for a plain-text prompt.
    default: answer
  package:
    description: The wheel, folder or git URL that pip installs modelcache from. By default this action's own copy.
    default: ""
  max-size:
    description: The size to which gc trims the cache.
    default: 50MB
  cache-key:
    description: Sets apart the caches of steps that would otherwise share one, such as the same task twice in a job.
    default: default
  python-version:
    description: The Python that runs modelcache. The job's own is left as it is.
    default: "3.12"

outputs:
  exit-code:
    description: The exit code of modelcache run. 5 and 6, for a used-up limit or quota, do not fail the step; with fail-on they become 7, which does.
    value: ${{ steps.run.outputs.exit-code }}
  skipped:
    description: true if calls were skipped since GitHub gave the job no key, as for a fork's pull request. Else false.
    value: ${{ steps.run.outputs.skipped }}
  response-file:
    description: A file that holds what modelcache run would have printed. It is absent if nothing was answered.
    value: ${{ steps.run.outputs.response-file }}
  markdown-file:
    description: A file that holds the answer as Markdown that is safe to post.
    value: ${{ steps.run.outputs.markdown-file }}
  hits:
    description: The job's hits so far.
    value: ${{ steps.report.outputs.hits }}
  misses:
    description: The job's misses so far.
    value: ${{ steps.report.outputs.misses }}

# Inputs arrive as variables, so that the shell never reads one as code.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # The newest copy. The installer checks that it is the right one.
    - id: copy
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/modelcache-install
        key: modelcache-install/${{ runner.os }}/${{ runner.arch }}/${{ steps.python.outputs.python-version }}/${{ github.job }}/${{ strategy.job-index }}/${{ inputs.cache-key }}/
        restore-keys: modelcache-install/${{ runner.os }}/${{ runner.arch }}/${{ steps.python.outputs.python-version }}/${{ github.job }}/${{ strategy.job-index }}/${{ inputs.cache-key }}/

    - id: job
      name: Read the job's settings
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # This Python finds its library by itself only where GitHub's own machines keep it. Each step here sets the
        # path for itself, so that the job's other steps keep theirs.
        lib=${PYTHON%/bin/*}/lib
        echo "lib=$lib" >>"$GITHUB_OUTPUT"
        LD_LIBRARY_PATH="$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$PYTHON" -I -X utf8 - >>"$GITHUB_OUTPUT" <<'END'
        import json, os, pathlib

        env = os.environ
        folder = pathlib.Path(os.path.abspath(os.path.expanduser(env.get("MODELCACHE_DIR") or ".model-cache")))
        # A cache is found only under the path that saved it, and workspaces differ from runner to runner.
        print(f"folder={folder.relative_to(os.getcwd()) if folder.is_relative_to(os.getcwd()) else folder}")

        event = json.loads(pathlib.Path(env["GITHUB_EVENT_PATH"]).read_bytes()) if env.get("GITHUB_EVENT_PATH") else {}
        request = event.get("pull_request") or {}
        head, base = ((request.get(end, {}).get("repo") or {}).get("full_name") for end in ("head", "base"))
        from_fork = head != base and env.get("GITHUB_EVENT_NAME") != "pull_request_target"
        print(f"secrets={'withheld' if from_fork or env.get('GITHUB_ACTOR') == 'dependabot[bot]' else 'given'}")
        END

    - id: install
      name: Install modelcache
      shell: bash
      env:
        MODELCACHE_STEP_LIB: ${{ steps.job.outputs.lib }}
        PYTHON: ${{ steps.python.outputs.python-path }}
        MODELCACHE_INPUT_PACKAGE: ${{ inputs.package }}
        MODELCACHE_INPUT_REMOTE: ${{ inputs.remote }}
      run: |
        export LD_LIBRARY_PATH="$MODELCACHE_STEP_LIB${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        export MODELCACHE_INPUT_PACKAGE=${MODELCACHE_INPUT_PACKAGE:-$GITHUB_ACTION_PATH}
        if [ -n "$MODELCACHE_INPUT_REMOTE" ]; then export MODELCACHE_REMOTE=$MODELCACHE_INPUT_REMOTE; fi
        home=$(mktemp -d "$RUNNER_TEMP/modelcache.XXXXXXXX") copies=$RUNNER_TEMP/modelcache-install
        before=$(ls "$copies" 2>/dev/null || true)
        # The GitLab component holds the installer, since it can ship no files.
        sed -n "/<<'INSTALLER'/,/^ *INSTALLER/s/^      //p" "$GITHUB_ACTION_PATH/templates/modelcache.yml" | sed '1d;$d' |
          "$PYTHON" -I - "$home" "$copies"
        after=$(ls "$copies" 2>/dev/null || true)
        printf '%s\n' "home=$home" "bin=$home" "name=${home##*.}" >>"$GITHUB_OUTPUT"
        if [ "$after" != "$before" ]; then echo "is-new=true" >>"$GITHUB_OUTPUT"; fi

    - if: steps.install.outputs.is-new == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/modelcache-install
        key: ${{ steps.copy.outputs.cache-primary-key }}${{ github.run_id }}-${{ steps.install.outputs.name }}

    # A saved cache never changes, so each run saves under a new key and restores the newest with its prefix.
    - id: restore
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.job.outputs.folder }}
        key: modelcache/${{ github.job }}/${{ strategy.job-index }}/${{ inputs.task }}/${{ inputs.cache-key }}/${{ github.run_id }}-${{ steps.install.outputs.name }}
        restore-keys: modelcache/${{ github.job }}/${{ strategy.job-index }}/${{ inputs.task }}/${{ inputs.cache-key }}/

    - id: run
      name: Run modelcache
      shell: bash
      env:
        MODELCACHE_STEP_FOLDER: ${{ steps.job.outputs.folder }}
        MODELCACHE_STEP_LIB: ${{ steps.job.outputs.lib }}
        MODELCACHE_STEP_BIN: ${{ steps.install.outputs.bin }}
        MODELCACHE_STEP_HOME: ${{ steps.install.outputs.home }}
        MODELCACHE_STEP_SECRETS: ${{ steps.job.outputs.secrets }}
        MODELCACHE_INPUT_TASK: ${{ inputs.task }}
        MODELCACHE_INPUT_MODEL: ${{ inputs.model }}
        MODELCACHE_INPUT_REMOTE: ${{ inputs.remote }}
        MODELCACHE_INPUT_PROMPT: ${{ inputs.prompt }}
        MODELCACHE_INPUT_ARGS: ${{ inputs.args }}
        MODELCACHE_INPUT_INCLUDE: ${{ inputs.include }}
        MODELCACHE_INPUT_FAIL_ON: ${{ inputs.fail-on }}
        MODELCACHE_INPUT_SARIF: ${{ inputs.sarif }}
        MODELCACHE_INPUT_FIELD: ${{ inputs.field }}
      run: |
        export LD_LIBRARY_PATH="$MODELCACHE_STEP_LIB${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        export MODELCACHE_DIR=$MODELCACHE_STEP_FOLDER
        if [ -n "$MODELCACHE_INPUT_REMOTE" ]; then export MODELCACHE_REMOTE=$MODELCACHE_INPUT_REMOTE; fi
        task=$MODELCACHE_INPUT_TASK response=$MODELCACHE_STEP_HOME/response markdown=$MODELCACHE_STEP_HOME/answer.md
        case "$task" in
          review) set -- --diff --each-file ;;
          release-notes) set -- --commits ${MODELCACHE_INPUT_FIELD:+"--field=$MODELCACHE_INPUT_FIELD"} ;;
          custom) set -- ;;
          *) echo "::error::The task input must be review, release-notes or custom."; exit 2 ;;
        esac
        read -r -d '' -a globs <<<"$MODELCACHE_INPUT_INCLUDE" || true
        set -- "$@" "${globs[@]/#/--include=}" ${MODELCACHE_INPUT_SARIF:+"--sarif=$MODELCACHE_INPUT_SARIF"}
        set -- "$@" ${MODELCACHE_INPUT_FAIL_ON:+"--fail-on=$MODELCACHE_INPUT_FAIL_ON"}
        read -r -d '' -a words <<<"$MODELCACHE_INPUT_ARGS" || true
        set -- "$@" ${MODELCACHE_INPUT_MODEL:+"--model=$MODELCACHE_INPUT_MODEL"} "${words[@]}" "--markdown=$markdown"
        if [ -n "$MODELCACHE_INPUT_PROMPT" ]; then
          set -- "$@" -- "$MODELCACHE_INPUT_PROMPT"
        elif [ "$task" != custom ]; then
          set -- "$@" "builtin:$task"
        fi
        status=0 skipped=false log=$MODELCACHE_STEP_HOME/log
        "$MODELCACHE_STEP_BIN/modelcache" run "$@" </dev/null 2>&1 >"$response" | tee "$log" >&2 || status=${PIPESTATUS[0]}
        if [ ! -s "$response" ]; then rm "$response"; fi
        # Only the run can tell whether it needed a key: hits, a gate and a local server may do without.
        if [ "$status" != 0 ] && [ "$MODELCACHE_STEP_SECRETS" = withheld ]; then
          name='([A-Za-z_][A-Za-z0-9_]*)'
          missing=$(sed -n -E -e '/^modelcache: error: /!d' -e "s/.*set $name to a valid key.*/\1/p" \
            -e "s/.*needs the variable $name; set it.*/\1/p" -e 's/.*set (GATE_TOKEN).*/\1/p' "$log" | sed -n 1p)
          if [ -n "$missing" ] && [ -z "${!missing:-}" ]; then skipped=true; fi
        fi
        printf '%s\n' "exit-code=$status" "skipped=$skipped" "response-file=$response" "markdown-file=$markdown" >>"$GITHUB_OUTPUT"
        if [ "$skipped" = true ]; then
          why="Skipped all that is not in the cache: forks and Dependabot do not get the repository's secrets, so $missing is not set."
          echo "::warning::$why"
          printf '%s\n\n' "$why" >>"$GITHUB_STEP_SUMMARY"
          # Or a fork would be the way past a review that decides the merge.
          case " $* " in *" --fail-on"[\ =]*) exit "$status" ;; *) exit 0 ;; esac
        fi
        case "$status" in
          5 | 6) echo "::warning::The call limit or the quota is used up, so the answer is incomplete. Run the job again later." ;;
          *) exit "$status" ;;
        esac

    - id: report
      name: Trim the cache and write the summary
      if: always() && steps.restore.outcome == 'success'
      shell: bash
      env:
        MODELCACHE_STEP_FOLDER: ${{ steps.job.outputs.folder }}
        MODELCACHE_STEP_LIB: ${{ steps.job.outputs.lib }}
        MODELCACHE_STEP_BIN: ${{ steps.install.outputs.bin }}
        MODELCACHE_STEP_HOME: ${{ steps.install.outputs.home }}
        MODELCACHE_INPUT_MAX_SIZE: ${{ inputs.max-size }}
      run: |
        export LD_LIBRARY_PATH="$MODELCACHE_STEP_LIB${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        export MODELCACHE_DIR=$MODELCACHE_STEP_FOLDER
        modelcache=$MODELCACHE_STEP_BIN/modelcache markdown=$MODELCACHE_STEP_HOME/answer.md
        # Upkeep says what is wrong with it, but never decides the job.
        "$modelcache" gc "--max-size=$MODELCACHE_INPUT_MAX_SIZE" || true
        {
          if [ -f "$markdown" ]; then cat "$markdown"; echo; fi
          "$modelcache" stats --job --format markdown || true
        } >>"$GITHUB_STEP_SUMMARY"
        "$modelcache" stats --job --format openmetrics 2>/dev/null |
          sed -n -E 's/^modelcache_(hits|misses) /\1=/p' >>"$GITHUB_OUTPUT" || true

    # always(): a run that fails keeps the answers it paid for.
    - if: always() && steps.restore.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.job.outputs.folder }}
        key: ${{ steps.restore.outputs.cache-primary-key }}
