# For .github/workflows/. The runner needs kappwrap, kubectl and the engines on PATH, and a kubeconfig.
name: deploy
on:
  pull_request:
  push:
    branches: [main]
env:
  CACHE_PASSWORD: ${{ secrets.CACHE_PASSWORD }}
jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - run: kappwrap plan -c kappwrap.yaml # the diff appears in the job summary
  deploy:
    if: github.event_name == 'push'
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      # With exec, cancelling the job signals kappwrap and not its shell.
      - run: exec kappwrap deploy -c kappwrap.yaml --report deploy.html
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: deploy-report, path: deploy.html}
