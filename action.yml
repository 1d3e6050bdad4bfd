name: taintgate
description: Puts the released taintgate binary on PATH, to check manifests and to test and compare policies
runs:
  using: composite
  steps:
    - name: Install taintgate
      shell: bash
      env:
        # In a composite action, this context is filled in only under env.
        REPOSITORY_URL: ${{ github.server_url }}/${{ github.action_repository || github.repository }}
      # PATH gains only the runner's own folder, which holds the one checked binary.
      run: | # zizmor: ignore[github-env]
        "$GITHUB_ACTION_PATH/release/install" "$REPOSITORY_URL" "$RUNNER_TEMP/taintgate"
        echo "$RUNNER_TEMP/taintgate" >>"$GITHUB_PATH"
