name: slipway
description: Highly available Kubernetes on your own Linux hosts
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
plugins:
  providers:
    - name: slipway
      path: .venv/bin
