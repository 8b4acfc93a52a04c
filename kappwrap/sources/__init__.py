"""Where an app's objects come from: files, kustomizations, charts, configuration files and secrets."""
