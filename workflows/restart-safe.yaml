# yaml-language-server: $schema=../schemas/workflow.schema.json
name: restart-safe
description: Looks, writes, and reads back. Stop it between any two, and it goes on from there.

steps:
  - id: inspect
    run: pwd

  - id: write
    write: report.txt
    content: "Written once.\n"

  - id: reread
    read: report.txt
