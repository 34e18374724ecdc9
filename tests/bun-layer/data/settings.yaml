defaults: &defaults
  retries: 3
<<: *defaults
hosts: [a.test, b.test]
not a name: 1
