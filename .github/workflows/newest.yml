# An early warning: what would break if the lock, or the ranges, were moved today?
name: newest

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        versions: [within-the-ranges, beyond-the-ranges]
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - name: Renew the lock
        if: matrix.versions == 'within-the-ranges'
        run: |
          pip install uv
          python -m tools.lock
      # With no lock, the test extra cannot hold back what a student's install gets.
      # tokenizers 1 is known to fail, and would hide any other news.
      - name: Drop the lock and the upper bounds
        if: matrix.versions == 'beyond-the-ranges'
        run: |
          sed -i '/^#/!d' constraints.txt
          sed -i -E '/tokenizers>=/! s/,<[0-9]+//' pyproject.toml environment.yml
          echo "PYTEST_ADDOPTS=-k 'not test_each_range_holds'" >> "$GITHUB_ENV"
      - run: git diff
      - name: Install PyTorch without CUDA
        run: |
          python -m venv .venv
          .venv/bin/pip install torch --no-deps -c constraints.txt --index-url https://download.pytorch.org/whl/cpu
      - name: Run every test, and so the student's path too
        run: python run.py test --all
