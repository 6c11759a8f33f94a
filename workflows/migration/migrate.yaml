name: migrate
description: Backs a database up and migrates it. If that fails halfway, the backup is restored.
needs: { commands: [sqlite3] }

# Stop whatever else writes to the database first: a restore would lose what it wrote.
# Each change is one transaction, and its check is a query that is valid only after it.
steps:
  - id: backup
    run: sqlite3 shop.db ".backup backup-${{ run.id }}.db"
    check: sqlite3 -readonly backup-${{ run.id }}.db "SELECT 1 FROM orders LIMIT 0"

  - id: migrate
    steps:
      - id: cents
        run: sqlite3 -bail shop.db ".read 1-cents.sql"
        check: sqlite3 shop.db "SELECT cents FROM orders LIMIT 0"

      - id: emails
        run: sqlite3 -bail shop.db ".read 2-unique-emails.sql"
        check: sqlite3 shop.db "SELECT 1 FROM customers INDEXED BY one_per_email LIMIT 0"
    undo: sqlite3 shop.db ".restore backup-${{ run.id }}.db"
