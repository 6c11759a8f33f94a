name: import
description: Creates a user for each row. A bad row fails alone, and `retry` sends what is left.
inputs:
  api: { description: The directory's address }

steps:
  - id: users
    for: { csv: users.csv, key: id }
    rate: 20/s
    post: ${{ inputs.api }}/users
    json: ${{ item }}
    check:
      get: ${{ inputs.api }}/users/${{ item.id }}
