name: release-runner diff
description: Says what a pull request changes in the built site, and fails if it makes the site worse.
inputs:
  folder:
    description: The built site.
    required: true
  base:
    description: The live site's URL, a folder, or an archive from `pack`.
    required: true
  url:
    description: The site's public address, if that is not `base`.
    default: ""
  rules:
    description: A release file, for its redirects, levels and excuses.
    default: ""
runs:
  using: composite
  # Inputs reach the scripts as variables, never as code. With -I, Python imports nothing from the checkout.
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/release-runner"
        "$RUNNER_TEMP/release-runner/bin/python" -I -m pip install --quiet "${GITHUB_ACTION_PATH}[browser]"
    - id: compare
      shell: bash
      env:
        FOLDER: ${{ inputs.folder }}
        BASE: ${{ inputs.base }}
        URL: ${{ inputs.url }}
        RULES: ${{ inputs.rules }}
      run: |
        "$RUNNER_TEMP/release-runner/bin/python" -I "$GITHUB_ACTION_PATH/action/pull_request.py" compare
    - id: attach
      if: steps.compare.outputs.page != ''
      uses: actions/upload-artifact@v4
      with:
        name: site-review-${{ steps.compare.outputs.key }}
        path: ${{ steps.compare.outputs.page }}
        overwrite: true
    # Only this step has the token, and it reads nothing of the build.
    - id: report
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        KEY: ${{ steps.compare.outputs.key }}
        PAGE_URL: ${{ steps.attach.outputs.artifact-url }}
      run: |
        "$RUNNER_TEMP/release-runner/bin/python" -I "$GITHUB_ACTION_PATH/action/pull_request.py" report
