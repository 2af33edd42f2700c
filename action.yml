name: twogate
description: Refresh the baselines, check every healthcheck, and commit what twogate wrote back.

inputs:
  home:
    description: The folder that holds references/ and healthchecks/.
    default: .
  targets:
    description: Names of healthchecks, separated by spaces. All of them by default.
    default: ""
  refresh:
    description: Whether to relearn the baselines first.
    default: "true"
  notify:
    description: Whether to send changes to the healthchecks' notification channels.
    default: "true"
  commit:
    description: "Whether to commit and push the living files. It needs `contents: write`."
    default: "true"
  paths:
    description: What to commit, relative to the home and separated by spaces.
    default: references/baselines.md references/known-chronic.md memory
  fail-on:
    description: The verdicts that fail the job, out of `findings`, `unknown` and `error`.
    default: findings unknown error
  extras:
    description: Extras to install, such as `aws,notify`.
    default: ""
  python-version:
    description: The Python that twogate runs on, 3.11 or newer.
    default: "3.12"

outputs:
  verdict:
    description: "`healthy`, `findings`, `unknown` or `error`."
    value: ${{ steps.check.outputs.verdict }}
  report:
    description: The path of the Markdown report.
    value: ${{ steps.check.outputs.report }}

# Inputs reach the scripts only through `env`, so that none can be read as shell.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        # setup-python was told to leave the job's environment alone, and its Python needs this.
        export LD_LIBRARY_PATH="${PYTHON%/*}/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/twogate"
        "$RUNNER_TEMP/twogate/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

    - id: check
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        TWOGATE_HOME: ${{ inputs.home }}
        TARGETS: ${{ inputs.targets }}
        REFRESH: ${{ inputs.refresh }}
        NOTIFY: ${{ inputs.notify }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/*}/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        twogate="$RUNNER_TEMP/twogate/bin/twogate" report="$RUNNER_TEMP/twogate-report.md"
        read -ra targets <<<"${TARGETS//$'\n'/ }"
        options=(--record)
        if [ "$NOTIFY" = true ]; then options+=(--notify); fi

        # The output quotes other systems' errors, which the runner must not take for commands.
        resume="twogate-$RANDOM$RANDOM$RANDOM"
        echo "::stop-commands::$resume"
        refreshed=0 checked=0
        if [ "$REFRESH" = true ]; then
          "$twogate" refresh -- "${targets[@]}" || refreshed=$?
        fi
        "$twogate" check "${options[@]}" -- "${targets[@]}" >"$report" || checked=$?
        tee -a "$GITHUB_STEP_SUMMARY" <"$report"
        echo "::$resume::"

        if [ "$refreshed" != 0 ]; then
          echo "::warning::The refresh exited $refreshed; what it could not learn keeps its old baseline."
        fi
        case "$checked" in
          0) verdict=healthy ;;
          1) if [ -s "$report" ]; then verdict=findings; else verdict=error; fi ;;
          3) verdict=unknown ;;
          *) verdict=error ;;
        esac
        printf 'verdict=%s\nreport=%s\n' "$verdict" "$report" >>"$GITHUB_OUTPUT"

    - id: commit
      if: inputs.commit == 'true'
      shell: bash
      env:
        TWOGATE_HOME: ${{ inputs.home }}
        PATHS: ${{ inputs.paths }}
        VERDICT: ${{ steps.check.outputs.verdict }}
      run: |
        cd -- "$TWOGATE_HOME"
        read -ra wanted <<<"${PATHS//$'\n'/ }"
        # What baselines.md has learned lies beside it, and must be committed with it.
        if [[ " ${wanted[*]} " == *" references/baselines.md "* ]]; then
          wanted+=(references/learned references/incident-archive.md)
        fi
        changed=()
        for path in "${wanted[@]}"; do
          if [ -n "$(git status --porcelain -- "$path")" ]; then changed+=("$path"); fi
        done
        if [ "${#changed[@]}" = 0 ]; then exit 0; fi
        if ! branch=$(git symbolic-ref --short --quiet HEAD); then
          echo "::error::No branch is checked out, so nothing can be pushed. Set commit: false."
          exit 1
        fi

        as_bot=(-c 'user.name=github-actions[bot]' -c 'user.email=41898282+github-actions[bot]@users.noreply.github.com')
        git add -- "${changed[@]}"
        git "${as_bot[@]}" commit --quiet --message "Record twogate's check: $VERDICT" -- "${changed[@]}"
        for _ in 1 2 3; do
          if git push --quiet origin "HEAD:refs/heads/$branch"; then exit 0; fi
          git "${as_bot[@]}" pull --quiet --rebase --autostash origin "$branch" || break
        done
        git rebase --abort 2>/dev/null || true
        echo "::error::The living files were not pushed. The job needs 'contents: write'; after a clash with someone's edit, the next run starts from that edit."
        exit 1

    - id: verdict
      shell: bash
      env:
        VERDICT: ${{ steps.check.outputs.verdict }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: |
        if [[ "$FAIL_ON" == *"$VERDICT"* ]]; then
          echo "::error::twogate's verdict is '$VERDICT'. The job summary has the report."
          exit 1
        fi
