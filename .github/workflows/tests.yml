name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      CI: "" # when it is set, a test may not skip, and some need Linux
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install PyTorch without CUDA
        if: runner.os == 'Linux'
        run: |
          python -m venv .venv
          .venv/bin/pip install torch --no-deps -c constraints.txt --index-url https://download.pytorch.org/whl/cpu
      - run: python run.py test ${{ runner.os == 'Linux' && '--all' || '' }}

  javascript:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - run: npm ci
      - run: npm run lint
