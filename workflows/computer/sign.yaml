name: sign-the-guest-book
description: Fills in a form, presses its button once, and checks what the application then shows.
inputs:
  guest: { default: Zoë Ångström }
nodes:
  - id: fill
    request:
      goal: Type the guest's name
      operation:
        kind: computer
        action: type
        target: { role: text_field, name: Your name }
        text: ${{ inputs.guest }}
        waitMs: 10000
  - id: sign
    dependsOn: [fill]
    request:
      goal: Press Sign
      operation:
        kind: computer
        action: click
        target: { role: button, name: Sign }
      # After a crash, the file shows that the click landed, and nobody has to be asked.
      reconciliation:
        - { type: file_exists, path: guests.txt }
  - id: check
    dependsOn: [sign]
    request:
      goal: Wait for the welcome
      operation:
        kind: computer
        action: inspect
        target:
          role: static_text
          name: Welcome, ${{ inputs.guest }}
        waitMs: 10000
  - id: picture
    dependsOn: [check]
    request:
      goal: Keep a picture of it
      operation: { kind: computer, action: screenshot }
outputs:
  greeting: nodes.check.result.text
