name: memory
description: Remembers a fact, corrects it, recalls the correction, and forgets both.

steps:
  - id: hearsay
    request:
      goal: Note what was overheard
      operation:
        kind: memory
        action: put
        key: example release day
        value: Releases go out on Mondays
        source: overheard
        confidence: 0.4

  - id: correction
    request:
      goal: Correct it from the handbook
      operation:
        kind: memory
        action: put
        key: example release day
        value: Releases go out on Thursdays
        source: the handbook
        supersedesId: ${{ steps.hearsay.result.id }}

  - id: recall
    request:
      goal: Look it up
      operation: { kind: memory, action: search, query: "Which day do we release on?" }

  - id: forget
    request:
      goal: Leave nothing behind
      operation: { kind: memory, action: delete, key: example release day }

outputs:
  answer: steps.recall.result.memories[0].value
