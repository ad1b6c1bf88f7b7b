name: modelcache
description: Run a prompt through a cache that lasts from run to run, and show the answer in the job summary.

inputs:
  task:
    description: review reads the pull request's diff, release-notes the commits since the last tag, and custom runs prompt and args as given.
    default: review
  model:
    description: The route, such as openai/NAME. By default the prompt's own, else MODELCACHE_MODEL.
    default: ""
  prompt:
    description: A prompt file or builtin:NAME. By default the task's built-in prompt.
    default: ""
  args:
    description: Further flags for modelcache run, split at white space. No shell reads them, so write no quotes.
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
    description: The exit code of modelcache run. 5 and 6, for a used-up limit or quota, do not fail the step.
    value: ${{ steps.run.outputs.exit-code }}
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

    - uses: actions/cache@v5
      with:
        path: ${{ runner.temp }}/modelcache-pip
        key: modelcache-pip-${{ runner.os }}-${{ runner.arch }}-${{ steps.python.outputs.python-version }}

    - id: install
      name: Install modelcache
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGE: ${{ inputs.package }}
        PIP_CACHE_DIR: ${{ runner.temp }}/modelcache-pip
      run: |
        home=$(mktemp -d "$RUNNER_TEMP/modelcache.XXXXXXXX")
        "$PYTHON" -m venv "$home/venv"
        bin="$home/venv/bin"
        if [ "$RUNNER_OS" = Windows ]; then bin="$home/venv/Scripts"; fi
        "$bin/python" -m pip install --quiet --disable-pip-version-check -- "${PACKAGE:-$GITHUB_ACTION_PATH}"
        printf '%s\n' "home=$home" "bin=$bin" "name=${home##*.}" >>"$GITHUB_OUTPUT"

    # A saved cache never changes, so each run saves under a new key and restores the newest with its prefix.
    - id: restore
      uses: actions/cache/restore@v5
      with:
        path: .model-cache
        key: modelcache/${{ github.job }}/${{ strategy.job-index }}/${{ inputs.task }}/${{ inputs.cache-key }}/${{ github.run_id }}-${{ steps.install.outputs.name }}
        restore-keys: modelcache/${{ github.job }}/${{ strategy.job-index }}/${{ inputs.task }}/${{ inputs.cache-key }}/

    - id: run
      name: Run modelcache
      shell: bash
      env:
        MODELCACHE_DIR: ${{ github.workspace }}/.model-cache
        MODELCACHE_STEP_BIN: ${{ steps.install.outputs.bin }}
        MODELCACHE_STEP_HOME: ${{ steps.install.outputs.home }}
        MODELCACHE_INPUT_TASK: ${{ inputs.task }}
        MODELCACHE_INPUT_MODEL: ${{ inputs.model }}
        MODELCACHE_INPUT_PROMPT: ${{ inputs.prompt }}
        MODELCACHE_INPUT_ARGS: ${{ inputs.args }}
        MODELCACHE_INPUT_FIELD: ${{ inputs.field }}
      run: |
        task=$MODELCACHE_INPUT_TASK response=$MODELCACHE_STEP_HOME/response markdown=$MODELCACHE_STEP_HOME/answer.md
        case "$task" in
          review) set -- --diff --each-file ;;
          release-notes) set -- --commits ${MODELCACHE_INPUT_FIELD:+"--field=$MODELCACHE_INPUT_FIELD"} ;;
          custom) set -- ;;
          *) echo "::error::The task input must be review, release-notes or custom."; exit 2 ;;
        esac
        read -r -d '' -a words <<<"$MODELCACHE_INPUT_ARGS" || true
        set -- "$@" ${MODELCACHE_INPUT_MODEL:+"--model=$MODELCACHE_INPUT_MODEL"} "${words[@]}" "--markdown=$markdown"
        if [ -n "$MODELCACHE_INPUT_PROMPT" ]; then
          set -- "$@" -- "$MODELCACHE_INPUT_PROMPT"
        elif [ "$task" != custom ]; then
          set -- "$@" "builtin:$task"
        fi
        status=0
        "$MODELCACHE_STEP_BIN/modelcache" run "$@" </dev/null >"$response" || status=$?
        if [ ! -s "$response" ]; then rm "$response"; fi
        printf '%s\n' "exit-code=$status" "response-file=$response" "markdown-file=$markdown" >>"$GITHUB_OUTPUT"
        case "$status" in
          5 | 6) echo "::warning::The call limit or the quota is used up, so the answer is incomplete. Run the job again later." ;;
          *) exit "$status" ;;
        esac

    - id: report
      name: Trim the cache and write the summary
      if: always() && steps.restore.outcome == 'success'
      shell: bash
      env:
        MODELCACHE_DIR: ${{ github.workspace }}/.model-cache
        MODELCACHE_STEP_BIN: ${{ steps.install.outputs.bin }}
        MODELCACHE_STEP_HOME: ${{ steps.install.outputs.home }}
        MODELCACHE_INPUT_MAX_SIZE: ${{ inputs.max-size }}
      run: |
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
        path: .model-cache
        key: ${{ steps.restore.outputs.cache-primary-key }}
