- id: aimem-verify
  name: aimem verify
  description: Fails when an agent's instruction file names something that has moved or is gone.
  entry: aimem verify
  language: python
  # A change to any file can make a statement stale, so it runs on every commit.
  always_run: true
  pass_filenames: false
