name: billing
description: Charges three customers. The bank's slip tells a later process that a charge landed.

steps:
  - id: charge
    for: [alpha, bravo, charlie]
    run: python3 bank.py ${{ item }}
    creates: slips/${{ item }}

  - id: report
    write: report.txt
    content: "Three customers were billed.\n"
