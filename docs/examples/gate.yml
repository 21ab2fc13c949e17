# Copy this to .github/workflows/. It fails a pull request whose model is clearly worse.
name: detection gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "git+${{ vars.DETMAP_GIT_URL }}"
      # Write the new model's detections here, such as with detmap predict.
      - name: Compare with the released model
        run: >-
          detmap diff gt.json released.json new.json --metric AP --metric recall@P0.9
          --fail-on-regression --tolerance 0.01 --markdown >> "$GITHUB_STEP_SUMMARY"
