defaults:
  timeout: 45
  tags: [inherited]
