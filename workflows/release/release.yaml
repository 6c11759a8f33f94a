name: release
description: Tests, tags, pushes and publishes. If a step fails, those above it are undone.
inputs:
  version: { default: 1.4.0 }
  registry: { description: The registry's address }
secrets: [REGISTRY_TOKEN]
needs: { commands: [make], write: [../origin.git] }

steps:
  - run: make test package
    repeatable: true

  - run: git tag v${{ inputs.version }}
    check: &tagged git show-ref --verify --quiet refs/tags/v${{ inputs.version }}
    undo:
      run: git tag --delete v${{ inputs.version }}
      check: { run: *tagged, exit: 1 }

  - run: git push origin v${{ inputs.version }}
    check: &pushed git ls-remote --exit-code origin refs/tags/v${{ inputs.version }}
    undo:
      run: git push origin :refs/tags/v${{ inputs.version }}
      check: { run: *pushed, exit: 2 }

  - id: publish
    put: &package ${{ inputs.registry }}/greeter/${{ inputs.version }}
    headers: { Authorization: "Bearer ${{ secrets.REGISTRY_TOKEN }}" }
    file: greeter.tar.gz
    check: { get: *package }
