name: sign-the-guest-book
description: Fills in a form, presses its button once, and checks what the application then shows.
inputs:
  guest: { default: Zoë Ångström }
steps:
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
    request:
      goal: Press Sign
      operation:
        kind: computer
        action: click
        target: { role: button, name: Sign }
    # After a crash, the file shows that the click landed, and nobody has to be asked.
    creates: guests.txt
  - id: check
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
    request:
      goal: Keep a picture of it
      operation: { kind: computer, action: screenshot }
outputs:
  greeting: steps.check.result.text
